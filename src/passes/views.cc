#include "ops/convolution.h"
#include "ops/resize.h"
#include "passes/rules.h"

namespace edgewise::rules {

Result merge_views(Rewriter& r, const Node& node) {
  if (node.op != Op::kView) return std::nullopt;
  return r.view(node.inputs[0], r.shape(node.outputs[0]), view_of(node.op));
}

Result hoist_elementwise(Rewriter& r, const Node& node) {
  if (!node.op.has(kElementwise)) return std::nullopt;

  // Follow the operand that is computed last, since only that one can absorb this node.
  std::optional<Viewed> leader;
  for (const ValueId input : node.inputs) {
    const Viewed operand = r.viewed(input);
    const bool whole =
        operand.view.is_permutation() && operand.view.count() == r.type(operand.root).count();
    if (r.known(input) != nullptr || !whole) continue;
    if (!leader || r.position(operand.root) > r.position(leader->root)) leader = operand;
  }
  const Shape& shape = r.shape(node.outputs[0]);
  if (!leader || (leader->view.is_identity() && r.shape(leader->root) == shape)) {
    return std::nullopt;
  }

  const Layout back = leader->view.inverse();
  std::vector<ValueId> inputs;
  for (const ValueId input : node.inputs) {
    const Layout view = r.known(input) != nullptr ? r.known(input)->layout() : r.viewed(input).view;
    if (!view.through(back)) return std::nullopt;
    inputs.push_back(r.view(input, r.shape(leader->root), back));
  }
  return r.view(r.add(node.op, inputs), shape, leader->view);
}

Result pointwise_to_linear(Rewriter& r, const Node& node) {
  if (node.op != Op::kConv || node.inputs.size() > weighted::kResidual) return std::nullopt;
  const Shape& w = r.shape(node.inputs[weighted::kWeights]);
  const Window window = weighted::window(node.op, w);
  const auto is_point = [](const Slide& slide) { return slide.size == 1 && !slide.is_padded(); };
  if (w[0] != 1 || !std::ranges::all_of(window, is_point)) return std::nullopt;

  const Shape& y = r.shape(node.outputs[0]);
  ValueId x = node.inputs[weighted::kInput];
  for (size_t i = 0; i < window.size(); ++i) x = r.slice(x, i + 2, 0, y[i + 2], window[i].stride);
  const Dims order = channels_last_order(y.size());
  const ValueId rows = r.add(
      Op(Op::kLinear).with(node.op.activation()),
      {r.reshape(r.transpose(x, order), {element_count(y) / w[1], w[2]}),
       r.reshape(node.inputs[weighted::kWeights], {1, w[1], w[2]}), node.inputs[weighted::kBias]});
  return r.transpose(r.reshape(rows, permuted(y, order)), inverse_permutation(order));
}

Result upsample_to_view(Rewriter& r, const Node& node) {
  constexpr int64_t kLongestChecked = 1 << 20;
  const auto* resize = node.op.as<ops::Resize>();
  if (resize == nullptr || !resize->is_nearest()) return std::nullopt;
  const Shape &from = r.shape(node.inputs[0]), &to = r.shape(node.outputs[0]);
  if (2 * from.size() > kMaxModes) return std::nullopt;
  const Shape strides = row_major_strides(from);
  // An open axis is tried at a size that shows the pattern, which then repeats. With aligned
  // corners it does not.
  constexpr int64_t kTrialSize = 5;
  ops::Resize trial = *resize;
  Modes modes;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const std::optional<Size> factor = exact_quotient(to[axis], from[axis]);
    if (!factor || factor->is_open() || to[axis].typical() > kLongestChecked) return std::nullopt;
    if (from[axis].is_open() && *factor != 1 &&
        (trial.transform == ops::Resize::Transform::kAlignCorners ||
         trial.scales[axis] != static_cast<double>(*factor))) {
      return std::nullopt;
    }
    const int64_t size = from[axis].is_open() ? kTrialSize : from[axis].typical();
    trial.shape[axis] = size * *factor;
    for (int64_t i = 0; i < trial.shape[axis]; ++i) {
      if (trial.taps(axis, i, size)[0].index != i / *factor) return std::nullopt;
    }
    modes.append(std::array{Mode{from[axis], strides[axis]}, Mode{*factor, 0}});
  }
  return r.view(node.inputs[0], to, Layout(modes));
}

}  // namespace edgewise::rules
