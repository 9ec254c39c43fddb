// Reductions, softmax and the losses. Their primitives work on the rows of a matrix.
#include "frontend/common.h"
#include "ops/index.h"
#include "ops/rows.h"

namespace edgewise::onnx {
namespace {

ValueId apply_keepdims(const Context& c, ValueId reduced, const Dims& axes) {
  if (c.flag("keepdims", true)) return reduced;
  Shape shape;
  for (const int64_t axis : all_axes(c.rank(0))) {
    if (std::ranges::count(axes, axis) == 0) shape.push_back(c.shape(0)[axis]);
  }
  return c.b.reshape(reduced, shape);
}

using Transform = ValueId (*)(Builder&, ValueId);
ValueId unchanged(Builder&, ValueId x) { return x; }
ValueId logarithm(Builder& b, ValueId x) { return b.activate(x, {Op::kLog}); }

Dims reduced_axes(const Context& c) {
  const Dims axes = checked_axes(c.ints("axes", 1).value_or(Ints{}), c.rank(0));
  return axes.empty() && !c.flag("noop_with_empty_axes") ? all_axes(c.rank(0)) : axes;
}

/// after(the reduction of before(x)).
ValueId lower_reduce(const Context& c, OpKind kind, Transform before, Transform after) {
  const Dims axes = reduced_axes(c);
  return apply_keepdims(c, after(c.b, reduce(c.b, kind, before(c.b, c.input(0)), axes)), axes);
}

ValueId lower_log_sum_exp(const Context& c) {
  // Subtracting the largest value keeps the sum from overflowing, but an infinite one gives NaN.
  constexpr double kHuge = 1e38;
  Builder& b = c.b;
  const Dims axes = reduced_axes(c);
  const ValueId x = b.cast(c.input(0), size_of(c.dtype(0)) < 4 ? DType::kFloat32 : c.dtype(0));
  const ValueId shift = b.activate(reduce(b, Op::kReduceMax, x, axes), {Op::kClip, -kHuge, kHuge});
  const ValueId powers = b.activate(b.elementwise(Op::kSub, {x, shift}), {Op::kExp});
  const ValueId y = b.add(Op::kAdd, {logarithm(b, reduce(b, Op::kReduceSum, powers, axes)), shift});
  return apply_keepdims(c, b.cast(y, c.dtype(0)), axes);
}

ValueId lower_global_pool(const Context& c, OpKind kind) {
  return reduce(c.b, kind, c.input(0), axes_from(2, c.rank(0)));
}

ValueId lower_arg(const Context& c, OpKind kind) {
  const Dims axes = only_axis(c.axis(0));
  const ops::ArgReduce op{kind, c.flag("select_last_index")};
  return apply_keepdims(c, reduce(c.b, op, c.input(0), axes), axes);
}

/// Before opset 13, Softmax and its kin flatten the input from the axis on.
AsRows softmax_rows(const Context& c) {
  return {c.b, c.input(0), c.opset < 13 ? axes_from(c.axis(1), c.rank(0)) : only_axis(c.axis(-1))};
}

ValueId lower_softmax(const Context& c, OpKind kind) {
  const AsRows rows = softmax_rows(c);
  return rows.restore(c.b.add(kind, {rows.matrix}));
}

ValueId lower_hardmax(const Context& c) {
  Builder& b = c.b;
  const AsRows rows = softmax_rows(c);
  const ValueId is_best = b.elementwise(
      Op::kEqual, {b.add(Op::kArgMax, {rows.matrix}), counting(b, b.shape(rows.matrix)[1])});
  return rows.restore(b.cast(is_best, c.dtype(0)));
}

ValueId lower_cumulative(const Context& c, OpKind kind) {
  const size_t axis = checked_axis(c.known_integer(1), c.rank(0));
  const auto in_order = [&](ValueId x) { return c.flag("reverse") ? reversed(c.b, x, axis) : x; };
  const AsRows rows(c.b, in_order(c.input(0)), only_axis(axis));
  const ops::Cumulative op{kind, c.flag("exclusive")};
  return in_order(rows.restore(c.b.add(op, {rows.matrix})));
}

ValueId lower_determinant(const Context& c) {
  c.expect_rank(0, 2, kMaxRank);
  const Shape batch(c.shape(0).before(c.rank(0) - 2));
  const Shape matrices = {element_count(batch), c.shape(0)[batch.size()], c.shape(0).back()};
  return c.b.reshape(c.b.add(Op::kDet, {c.b.reshape(c.input(0), matrices)}), batch);
}

/// What a reduction of no integers gives.
Tensor neutral_integer(const Op& op, DType dtype) {
  const bool is_signed = name_of(dtype).starts_with("int");
  const auto lowest =
      static_cast<int64_t>(is_signed ? ~uint64_t{0} << (8 * size_of(dtype) - 1) : 0);
  const int64_t value = op == Op::kReduceMax   ? lowest
                        : op == Op::kReduceMin ? ~lowest
                                               : op == Op::kReduceProd;
  Tensor scalar({dtype, {}});
  scalar.ref().set_int(0, value);
  return scalar;
}

ValueId likelihood_loss(const Context& c, ValueId log_probabilities) {
  Builder& b = c.b;
  c.expect_rank(0, 2, kMaxRank);
  Shape shape = c.shape(0);
  c.expect_shape(2, {shape[1]});
  shape.erase(1);
  c.expect_shape(1, shape);

  ValueId counts = b.filled({DType::kBool, shape}, 1);
  if (c.attributes().has("ignore_index")) {
    const auto ignored = static_cast<double>(c.integer("ignore_index"));
    counts = add_onnx(b, "Not", {b.with_scalar(Op::kEqual, c.input(1), ignored)});
  }
  const ValueId targets = where_else(b, counts, c.input(1), 0);
  const ValueId chosen =
      b.add(ops::GatherElements{1}, {log_probabilities, with_new_axis(b, targets, 1)});
  const ValueId weights =
      c.has(2) ? gather(b, c.input(2), targets) : b.filled({c.dtype(0), shape}, 1);
  const ValueId losses =
      b.add(Op::kMul, {b.with_scalar(Op::kMul, b.reshape(chosen, shape), -1), weights});

  const std::string_view reduction = c.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return where_else(b, counts, losses, 0);
  const auto total = [&](ValueId x) {
    return b.reshape(reduce(b, Op::kReduceSum, where_else(b, counts, x, 0), all_axes(shape.size())),
                     {});
  };
  if (reduction == "sum") return total(losses);
  return b.add(Op::kDiv, {total(losses), total(weights)});
}

ValueId lower_likelihood(const Context& c) { return likelihood_loss(c, c.input(0)); }

Outputs lower_cross_entropy(const Context& c) {
  const ValueId log_probabilities =
      add_onnx(c.b, "LogSoftmax", {c.input(0)}, {{"axis", int64_t{1}}});
  return {likelihood_loss(c, log_probabilities), log_probabilities};
}

}  // namespace

ValueId reduce(Builder& b, const Op& op, ValueId x, const Dims& axes) {
  Shape shape = b.shape(x);
  for (const int64_t axis : axes) shape[axis] = 1;
  if (b.type(x).count() == 0 && !is_float(b.dtype(x)) && op.as<ops::Reduce>() != nullptr) {
    return b.broadcast(b.constant(neutral_integer(op, b.dtype(x))), shape);
  }
  return b.reshape(b.add(op, {AsRows(b, x, axes).matrix}), shape);
}

Lowerings reduce_lowerings() {
  constexpr std::string_view kReduce = "axes keepdims noop_with_empty_axes";
  return {
      {"ArgMax", Lower(lower_arg, Op::kArgMax), 1, "axis keepdims select_last_index"},
      {"ArgMin", Lower(lower_arg, Op::kArgMin), 1, "axis keepdims select_last_index"},
      {"CumProd", Lower(lower_cumulative, Op::kCumProd), 2, "exclusive reverse"},
      {"CumSum", Lower(lower_cumulative, Op::kCumSum), 2, "exclusive reverse"},
      {"Det", lower_determinant},
      {"GlobalAveragePool", Lower(lower_global_pool, Op::kReduceMean)},
      {"GlobalMaxPool", Lower(lower_global_pool, Op::kReduceMax)},
      {"Hardmax", lower_hardmax, 1, "axis"},
      {"LogSoftmax", Lower(lower_softmax, Op::kLogSoftmax), 1, "axis"},
      {"NegativeLogLikelihoodLoss", lower_likelihood, 3, "ignore_index reduction"},
      {"ReduceL1", Lower(lower_reduce, Op::kReduceSum, magnitude, unchanged), 2, kReduce},
      {"ReduceL2", Lower(lower_reduce, Op::kReduceSum, square, square_root), 2, kReduce},
      {"ReduceLogSum", Lower(lower_reduce, Op::kReduceSum, unchanged, logarithm), 2, kReduce},
      {"ReduceLogSumExp", lower_log_sum_exp, 2, kReduce},
      {"ReduceMax", Lower(lower_reduce, Op::kReduceMax, unchanged, unchanged), 2, kReduce},
      {"ReduceMean", Lower(lower_reduce, Op::kReduceMean, unchanged, unchanged), 2, kReduce},
      {"ReduceMin", Lower(lower_reduce, Op::kReduceMin, unchanged, unchanged), 2, kReduce},
      {"ReduceProd", Lower(lower_reduce, Op::kReduceProd, unchanged, unchanged), 2, kReduce},
      {"ReduceSum", Lower(lower_reduce, Op::kReduceSum, unchanged, unchanged), 2, kReduce},
      {"ReduceSumSquare", Lower(lower_reduce, Op::kReduceSum, square, unchanged), 2, kReduce},
      {"Softmax", Lower(lower_softmax, Op::kSoftmax), 1, "axis"},
      {"SoftmaxCrossEntropyLoss", lower_cross_entropy, 3, "ignore_index reduction"},
  };
}

}  // namespace edgewise::onnx
