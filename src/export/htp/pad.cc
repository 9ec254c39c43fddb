// A layer gets more filters, of zeros. The wider tensor passes through nodes that treat each
// channel alone, to layers whose weights ignore the new channels. Any other reader gets a slice of
// it.
#include <cstring>

#include "export/htp/rewrites.h"

namespace edgewise::htp {
namespace {

/// The constant `x`, with zeros after the end of each axis.
ValueId padded_parameter(Rewriter& r, ValueId x, const Shape& shape, int64_t filters) {
  const Tensor source = r.known(x)->dense(), result({source.dtype(), shape});
  const size_t outer = std::min<size_t>(shape.size(), 3) - 1;
  const Layout starts = Layout::strided(Shape(source.shape().before(outer)),
                                        Dims(row_major_strides(shape).before(outer)));
  const int64_t length = element_count(source.shape().from(outer));
  for (int64_t row = 0; row < starts.count(); ++row) {
    std::memcpy(result.ref().address(starts.at(row)), source.ref().address(row * length),
                length * size_of(source.dtype()));
  }
  std::optional<Quantization> grid = r.graph().values[x].quantization;
  if (grid && grid->scales.size() > 1) {
    grid->scales.resize(filters, double{grid->scales.back()});
    grid->zero_points.resize(filters, 0);
  }
  return r.constant(result, grid);
}

/// `x` is the layer's input, or its wider copy.
Result widen_layer(Rewriter& r, const Node& node, ValueId x) {
  using namespace weighted;
  const ValueId weights = node.inputs[kWeights], bias = node.inputs[kBias];
  Shape w = r.shape(weights);
  const bool is_depthwise = w[0] > 1 && w[1] == 1 && w[2] == 1;
  if (r.known(weights) == nullptr || r.known(bias) == nullptr ||
      (w[0] > 1 && (!is_depthwise || x == node.inputs[kInput]))) {
    return std::nullopt;
  }
  w[is_depthwise ? 0 : 2] = r.shape(x)[1];
  if (!is_depthwise) w[1] = round_up(w[1], target().channel_multiple);
  const int64_t filters = w[0] * w[1];
  return r.add(node.op, {x, padded_parameter(r, weights, w, filters),
                         padded_parameter(r, bias, {filters}, filters)});
}

/// The view from one shape to another that keeps each pixel's channels together.
std::optional<Layout> pixel_for_pixel(const Shape& from, const Shape& to) {
  return Layout::transpose(from, channels_last_order(from.size()))
      .through(Layout::channels_last(to));
}

Result widen_view(Rewriter& r, const Node& node, ValueId wide) {
  const Shape& from = r.shape(node.inputs[0]);
  Shape to = r.shape(node.outputs[0]);
  if (to.size() < 2 || to[1] != from[1] || element_count(to) != element_count(from) ||
      pixel_for_pixel(from, to) != view_of(node.op)) {
    return std::nullopt;
  }
  to[1] = r.shape(wide)[1];
  const std::optional<Layout> view = pixel_for_pixel(r.shape(wide), to);
  return view ? Result(r.view(wide, to, *view)) : std::nullopt;
}

/// `wide` gives the copies of values that have more channels on axis 1.
Result widen(Rewriter& r, const Node& node, const std::map<ValueId, ValueId>& wide) {
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& x : inputs) x = wide.contains(x) ? wide.at(x) : x;
  if (node.op.as<ops::Convolution>() != nullptr) return widen_layer(r, node, inputs[0]);
  if (!std::ranges::all_of(node.inputs, [&](ValueId x) { return wide.contains(x); })) return {};
  if (node.op == Op::kView) return widen_view(r, node, inputs[0]);
  // None of these makes an infinity of a finite number, which a weight of 0 would turn into NaN.
  using enum OpKind;
  const bool is_per_channel =
      node.op.is(kAdd, kAveragePool, kClip, kDequantize, kGelu, kGeluTanh, kHardSigmoid, kHardSwish,
                 kLeakyRelu, kMaxPool, kMul, kQuantize, kSigmoid, kSub, kTanh);
  return is_per_channel ? Result(r.add(node.op, inputs)) : std::nullopt;
}

}  // namespace

Rule pad_channels() {
  return [wide = std::map<ValueId, ValueId>()](Rewriter& r, const Node& node) mutable -> Result {
    const Result result = widen(r, node, wide);
    if (!result) return std::nullopt;
    const ValueId y = r.slice(*result, 1, 0, r.shape(node.outputs[0])[1]);
    if (y != *result) wide[y] = *result;
    return y;
  };
}

}  // namespace edgewise::htp
