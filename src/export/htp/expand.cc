#include <cmath>

#include "export/htp/rewrites.h"
#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/resize.h"

namespace edgewise::htp {
namespace {

using rules::Result;

/// The HTP has hard-swish only with the usual slope, and no SiLU.
bool is_gated(const Activation& f) {
  return f.kind == Op::kSilu ||
         (f.kind == Op::kHardSwish && (static_cast<float>(f.alpha) != 1.0F / 6 || f.beta != 0.5));
}

ValueId activate(Rewriter& r, ValueId x, const Activation& f) {
  if (!is_gated(f)) return r.activate(x, f);
  const ValueId gate =
      f.kind == Op::kSilu
          ? r.activate(f.alpha == 1 ? x : r.with_scalar(Op::kMul, x, f.alpha), {Op::kSigmoid})
          : r.activate(x, {Op::kHardSigmoid, f.alpha, f.beta});
  return r.add(Op::kMul, {x, gate});
}

bool is_finite(const Tensor* constant) {
  return constant != nullptr &&
         std::ranges::all_of(constant->floats(), [](double x) { return std::isfinite(x); });
}

/// Compares a mask before it is broadcast over heads and queries.
ValueId is_at_most(Rewriter& r, ValueId mask, double bound) {
  const auto [root, view] = r.viewed(mask);
  return r.view(r.with_scalar(Op::kLessOrEqual, root, bound), r.shape(mask), view);
}

/// The highest of `mask` for each query, as [batch, queries, 1]. A row that repeats is read once.
ValueId highest_of_rows(Rewriter& r, ValueId mask) {
  const Shape& shape = r.shape(mask);
  const std::optional<Layout::Rows> rows = r.viewed(mask).view.rows(shape[2]);
  Shape all = {shape[0] * shape[1]}, distinct = all;
  if (rows && rows->starts.repeats()) {
    all = distinct = {};
    for (const Mode& mode : rows->starts.modes()) {
      all.push_back(mode.extent);
      distinct.push_back(mode.stride == 0 ? 1 : mode.extent);
    }
  }
  Shape whole = all;
  whole.push_back(shape[2]);
  ValueId x = r.reshape(mask, whole);
  for (size_t axis = 0; axis < all.size(); ++axis) x = r.slice(x, axis, 0, distinct[axis]);
  const ValueId highest =
      r.add(Op::kReduceMax, {r.reshape(x, {element_count(distinct), shape[2]})});
  return r.reshape(r.broadcast(r.reshape(highest, distinct), all), {shape[0], shape[1], 1});
}

/// `operands` are those of `node`, or one head of each.
ValueId attend(Rewriter& r, const Node& node, const std::vector<ValueId>& operands) {
  using namespace attention;
  const auto& op = node.op.get<ops::Attention>();
  ValueId scores =
      r.add(Op::kMatMul, {operands[kQueries], r.transpose(operands[kKeys], {0, 2, 1})});
  const TensorType type = r.type(scores);
  const bool is_masked = operands.size() > kMask;
  if (is_masked) scores = r.add(Op::kAdd, {scores, operands[kMask]});
  if (const std::optional<Hiding> hiding = op.hiding(); hiding && is_masked) {
    const ValueId instead = op.fill ? r.filled(type, hiding->fill) : operands[kMask];
    scores = r.add(Op::kWhere, {is_at_most(r, operands[kMask], hiding->cutoff), instead, scores});
  }
  const Shape rows = {type.shape[0] * type.shape[1], type.shape[2]};
  ValueId weights = r.reshape(r.add(Op::kSoftmax, {r.reshape(scores, rows)}), type.shape);
  // Only a mask that hides every key makes a NaN of finite scores.
  if (op.zero_nan && is_masked && !is_finite(r.known(operands[kMask]))) {
    weights =
        r.add(Op::kWhere, {r.add(Op::kEqual, {weights, weights}), weights, r.filled(type, 0)});
  }
  const ValueId y = r.add(Op::kMatMul, {weights, operands[kValues]});
  if (!is_masked || !op.zero_blind) return y;
  const ValueId blind = is_at_most(r, highest_of_rows(r, operands[kMask]), -HUGE_VAL);
  return r.elementwise(Op::kWhere, {blind, r.filled(r.type(y), 0), y});
}

/// Heads are the part of the batch that lies within each token's channels.
int64_t count_heads(const Rewriter& r, ValueId queries) {
  const Shape& shape = r.shape(queries);
  const auto batch = r.viewed(queries).view.rows(shape[1] * shape[2]);
  if (!batch || shape[0] == 1) return 1;
  const Mode& inner = batch->starts.modes().back();
  const auto channels = batch->within.rows(shape[2]);
  const bool are_heads =
      channels && shape[2] > 1 && inner.stride == shape[2] * channels->within.modes().back().stride;
  return are_heads ? inner.extent : 1;
}

ValueId expand_attention(Rewriter& r, const Node& node, bool split_heads) {
  std::vector<ValueId> operands = node.inputs;
  ValueId& queries = operands[attention::kQueries];
  const int64_t heads = split_heads ? count_heads(r, queries) : 1;
  if (const double scale = node.op.get<ops::Attention>().scale; scale != 1) {
    const auto [root, view] = r.viewed(queries);
    queries = view.count() == r.type(root).count()
                  ? r.view(r.with_scalar(Op::kMul, root, scale), r.shape(queries), view)
                  : r.with_scalar(Op::kMul, queries, scale);
  }
  if (heads == 1) return attend(r, node, operands);

  const Shape& y = r.shape(node.outputs[0]);
  const int64_t batch = y[0] / heads;
  std::vector<ValueId> results(heads);
  for (int64_t head = 0; head < heads; ++head) {
    std::vector<ValueId> own = operands;
    for (ValueId& x : own) x = r.slice(x, 0, head, batch, heads);
    results[head] = attend(r, node, own);
  }
  const ValueId joined = r.reshape(r.concat(results, 2), {batch, y[1], heads, y[2]});
  return r.reshape(r.transpose(joined, {0, 2, 1, 3}), y);
}

/// `x` as [before, axis, after].
ValueId around(Rewriter& r, ValueId x, size_t axis) {
  const Shape& shape = r.shape(x);
  return r.reshape(
      x, {element_count(shape.before(axis)), shape[axis], element_count(shape.from(axis + 1))});
}

ValueId flatten_concat(Rewriter& r, const Node& node) {
  std::vector<ValueId> parts = node.inputs;
  for (ValueId& part : parts) part = around(r, part, node.op.get<ops::Concat>().axis);
  return r.reshape(r.concat(parts, 1), r.shape(node.outputs[0]));
}

ValueId flatten_pad(Rewriter& r, const Node& node) {
  const Ints& pads = node.op.get<ops::Pad>().pads;
  ValueId x = node.inputs[0];
  Shape shape = r.shape(x);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t before = pads[axis], after = pads[shape.size() + axis];
    if (before == 0 && after == 0) continue;
    shape[axis] += before + after;
    x = r.reshape(
        r.add(ops::Pad{{0, before, 0, 0, after, 0}}, {around(r, x, axis), node.inputs[1]}), shape);
  }
  return x;
}

}  // namespace

Rule unfuse(bool keeps_clips) {
  return [keeps_clips](Rewriter& r, const Node& node) -> Result {
    if (node.op.as<Activation>()) {
      const Activation own = node.op.get<Activation>();
      return is_gated(own) ? Result(activate(r, node.inputs[0], own)) : std::nullopt;
    }
    const Activation f = node.op.activation();
    const bool has_residual =
        node.op.as<ops::Convolution>() && node.inputs.size() > weighted::kResidual;
    const bool keeps = keeps_clips && f.kind == Op::kClip;
    if (!has_residual && (!f || keeps)) return std::nullopt;

    std::vector<ValueId> inputs = node.inputs;
    if (has_residual) inputs.pop_back();
    ValueId y = r.add(node.op.with(Activation{}), inputs);
    if (has_residual) {
      y = r.add(ops::Binary{Op::kAdd, keeps ? f : Activation{}}, {y, node.inputs.back()});
    }
    return keeps ? y : activate(r, y, f);
  };
}

Result view_to_resize(Rewriter& r, const Node& node) {
  const Shape& to = r.shape(node.outputs[0]);
  if (node.op != Op::kView || to.size() != 4 || !is_float(r.dtype(node.inputs[0])))
    return std::nullopt;
  const Layout view = view_of(node.op);
  Shape from = to;
  Dims steps = row_major_strides(to);
  Floats scales = {1, 1, 1, 1};
  std::optional<Layout::Rows> rest = Layout::Rows{view, {}};
  for (const size_t axis : {3, 2}) {
    rest = rest->starts.rows(to[axis]);
    if (!rest || rest->within.modes().empty()) return std::nullopt;
    const Mode& inner = rest->within.modes().back();
    if (inner.stride != 0) continue;
    from[axis] /= inner.extent;
    steps[axis] *= inner.extent;
    scales[axis] = static_cast<double>(inner.extent);
  }
  const std::optional<Layout> pixels = view.through(Layout::strided(from, steps));
  // An axis that only repeats is a broadcast, which its reader may do for nothing.
  if (from == to || from[2] == 1 || from[3] == 1 || !pixels) return std::nullopt;

  const ValueId y = r.add(ops::Resize{.shape = to_ints(to),
                                      .scales = scales,
                                      .transform = ops::Resize::Transform::kAsymmetric,
                                      .rounding = ops::Resize::Rounding::kFloor},
                          {r.view(node.inputs[0], from, *pixels)});
  const Node* stored = r.graph().producer(node.inputs[0], Op::kDequantize);
  return stored == nullptr ? y
                           : round_trip(r, y, affine_of(stored->op), r.dtype(stored->inputs[0]));
}

Rule expand(const Accelerator& htp, bool split_heads) {
  return [&htp, split_heads](Rewriter& r, const Node& node) -> Result {
    if (node.inputs.empty()) return std::nullopt;
    const ValueId x = node.inputs[0];
    const bool is_deep = r.type(x).rank() > htp.max_compute_rank;
    if (node.op == Op::kAttention) return expand_attention(r, node, split_heads);
    if (node.op == Op::kCopy) return x;
    if (node.op == Op::kConcat && is_deep) return flatten_concat(r, node);
    if (node.op == Op::kPad && is_deep) return flatten_pad(r, node);
    if (node.op == Op::kResize && refusal(r.graph(), node)) return rules::upsample_to_view(r, node);
    if (node.op == Op::kSoftsign) {
      return r.add(Op::kDiv, {x, r.with_scalar(Op::kAdd, r.activate(x, {Op::kAbs}), 1)});
    }
    if (node.op == Op::kCosh) {
      const ValueId falling = r.activate(r.with_scalar(Op::kMul, x, -1), {Op::kExp});
      return r.with_scalar(Op::kMul, r.add(Op::kAdd, {r.activate(x, {Op::kExp}), falling}), 0.5);
    }
    return std::nullopt;
  };
}

}  // namespace edgewise::htp
