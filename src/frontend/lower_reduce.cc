// Reductions and softmax. The primitives work on the rows of a matrix.
#include "frontend/spelling.h"
#include "ops/rows.h"

namespace edgewise::onnx {
namespace {

ValueId apply_keepdims(const Site& s, ValueId reduced, const Dims& axes) {
  if (s.flag("keepdims", true)) return reduced;
  Shape shape;
  for (const int64_t axis : all_axes(s.rank(0))) {
    if (std::ranges::count(axes, axis) == 0) shape.push_back(s.shape(0)[axis]);
  }
  return s.b.reshape(reduced, shape);
}

using Transform = ValueId (*)(Builder&, ValueId);
ValueId unchanged(Builder&, ValueId x) { return x; }
ValueId logarithm(Builder& b, ValueId x) { return b.activate(x, {Op::kLog}); }

Dims reduced_axes(const Site& s) {
  const Dims axes = checked_axes(s.ints("axes", 1).value_or(Ints{}), s.rank(0));
  return axes.empty() && !s.flag("noop_with_empty_axes") ? all_axes(s.rank(0)) : axes;
}

Lowering reduction(std::string_view op, OpKind primitive, Transform before = unchanged,
                   Transform after = unchanged) {
  return {op, [=](const Site& s) -> Outputs {
            const Dims axes = reduced_axes(s);
            const ValueId y = reduce(s.b, primitive, before(s.b, s.input(0)), axes);
            return {apply_keepdims(s, after(s.b, y), axes)};
          }};
}

Outputs lower_log_sum_exp(const Site& s) {
  // Subtracting the largest value keeps the sum from overflowing, but an infinite one gives NaN.
  constexpr double kHuge = 1e38;
  Builder& b = s.b;
  const Dims axes = reduced_axes(s);
  const ValueId x = b.cast(s.input(0), size_of(s.dtype(0)) < 4 ? DType::kFloat32 : s.dtype(0));
  const ValueId shift = b.activate(reduce(b, Op::kReduceMax, x, axes), {Op::kClip, -kHuge, kHuge});
  const ValueId powers = b.activate(b.elementwise(Op::kSub, {x, shift}), {Op::kExp});
  const ValueId y = b.add(Op::kAdd, {logarithm(b, reduce(b, Op::kReduceSum, powers, axes)), shift});
  return {apply_keepdims(s, b.cast(y, s.dtype(0)), axes)};
}

Lowering global_pool(std::string_view op, OpKind primitive) {
  return {op, [=](const Site& s) -> Outputs {
            return {reduce(s.b, primitive, s.input(0), axes_from(2, s.rank(0)))};
          }};
}

template <OpKind kKind>
Outputs lower_arg(const Site& s) {
  const Dims axes = {static_cast<int64_t>(s.axis(0))};
  const ops::ArgReduce op{kKind, s.flag("select_last_index")};
  return {apply_keepdims(s, reduce(s.b, op, s.input(0), axes), axes)};
}

/// Before opset 13, Softmax and its kin flatten the input from the axis on.
AsRows softmax_rows(const Site& s) {
  return {s.b, s.input(0),
          s.opset < 13 ? axes_from(s.axis(1), s.rank(0)) : Dims{static_cast<int64_t>(s.axis(-1))}};
}

template <OpKind kKind>
Outputs lower_softmax(const Site& s) {
  const AsRows rows = softmax_rows(s);
  return {rows.restore(s.b.add(kKind, {rows.matrix}))};
}

Outputs lower_hardmax(const Site& s) {
  Builder& b = s.b;
  const AsRows rows = softmax_rows(s);
  const ValueId is_best = b.elementwise(
      Op::kEqual, {b.add(Op::kArgMax, {rows.matrix}), counting(b, b.shape(rows.matrix)[1])});
  return {rows.restore(b.cast(is_best, s.dtype(0)))};
}

template <OpKind kKind>
Outputs lower_running(const Site& s) {
  const size_t axis = checked_axis(known_integer(s, 1), s.rank(0));
  const auto in_order = [&](ValueId x) { return s.flag("reverse") ? reversed(s.b, x, axis) : x; };
  const AsRows rows(s.b, in_order(s.input(0)), {static_cast<int64_t>(axis)});
  const ops::Cumulative op{kKind, s.flag("exclusive")};
  return {in_order(rows.restore(s.b.add(op, {rows.matrix})))};
}

Outputs lower_determinant(const Site& s) {
  require(s.rank(0) >= 2, "the input needs at least 2 dimensions");
  const Shape batch(s.shape(0).before(s.rank(0) - 2));
  const Shape matrices = {element_count(batch), s.shape(0)[batch.size()], s.shape(0).back()};
  return {s.b.reshape(s.b.add(Op::kDet, {s.b.reshape(s.input(0), matrices)}), batch)};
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

}  // namespace

ValueId reduce(Builder& b, const Op& op, ValueId x, const Dims& axes) {
  Shape shape = b.shape(x);
  for (const int64_t axis : axes) shape[axis] = 1;
  if (b.type(x).count() == 0 && !is_float(b.dtype(x)) && op.as<ops::Reduce>() != nullptr) {
    return b.broadcast(b.constant(neutral_integer(op, b.dtype(x))), shape);
  }
  return b.reshape(b.add(op, {AsRows(b, x, axes).matrix}), shape);
}

std::span<const Lowering> reduce_lowerings() {
  static const Lowering table[] = {
      global_pool("GlobalAveragePool", Op::kReduceMean),
      global_pool("GlobalMaxPool", Op::kReduceMax),
      reduction("ReduceL1", Op::kReduceSum, magnitude),
      reduction("ReduceL2", Op::kReduceSum, square, square_root),
      reduction("ReduceLogSum", Op::kReduceSum, unchanged, logarithm),
      reduction("ReduceMax", Op::kReduceMax),
      reduction("ReduceMean", Op::kReduceMean),
      reduction("ReduceMin", Op::kReduceMin),
      reduction("ReduceProd", Op::kReduceProd),
      reduction("ReduceSum", Op::kReduceSum),
      reduction("ReduceSumSquare", Op::kReduceSum, square),
      {"ArgMax", lower_arg<Op::kArgMax>},
      {"ArgMin", lower_arg<Op::kArgMin>},
      {"CumProd", lower_running<Op::kCumProd>},
      {"CumSum", lower_running<Op::kCumSum>},
      {"Det", lower_determinant},
      {"Hardmax", lower_hardmax},
      {"LogSoftmax", lower_softmax<Op::kLogSoftmax>},
      {"ReduceLogSumExp", lower_log_sum_exp},
      {"Softmax", lower_softmax<Op::kSoftmax>},
  };
  return table;
}

}  // namespace edgewise::onnx
