// A layer gets more filters, of zeros. The wider tensor passes through nodes that treat each
// channel alone, to layers whose weights ignore the new channels. Any other reader gets a slice of
// it.
#include <cstring>
#include <map>

#include "export/htp/rewrites.h"
#include "ops/convolution.h"
#include "ops/op.h"
#include "quantize/graph_copy.h"

namespace edgewise::htp {
namespace {

using namespace weighted;

/// `tensor`, with zeros after the end of each axis.
Tensor padded(const Tensor& tensor, const Shape& shape) {
  const Tensor source = tensor.dense();
  Tensor result({tensor.dtype(), shape});
  const size_t outer = std::min<size_t>(shape.size(), 3) - 1;
  const Shape rows(tensor.shape().before(outer));
  const Layout starts = Layout::strided(rows, Dims(row_major_strides(shape).before(outer)));
  const int64_t length = element_count(tensor.shape().from(outer));
  for (int64_t row = 0; row < starts.count(); ++row) {
    std::memcpy(result.ref().address(starts.at(row)), source.ref().address(row * length),
                length * size_of(tensor.dtype()));
  }
  return result;
}

Shape with_channels(Shape shape, int64_t channels) {
  shape[1] = channels;
  return shape;
}

/// The view from one shape to another that keeps each pixel's channels together.
std::optional<Layout> pixel_for_pixel(const Shape& from, const Shape& to) {
  return Layout::transpose(from, channels_last_order(from.size()))
      .through(Layout::channels_last(to));
}

class Padder {
 public:
  Padder(const Graph& graph, int64_t multiple) : graph_(graph), multiple_(multiple), copy_(graph) {}

  Graph run() {
    for (const Node& node : graph_.nodes) {
      Node draft = copy_.draft(node);
      const ValueId y = node.outputs[0];
      const std::optional<ValueId> result = widen(node, draft);
      if (!result) {
        copy_.add(std::move(draft));
        continue;
      }
      copy_[y] = b().slice(*result, 1, 0, graph_.shape(y)[1]);
      if (copy_[y] != *result) wide_[y] = *result;
    }
    copy_.add_outputs();
    return without_dead_code(copy_.graph);
  }

 private:
  Builder& b() { return copy_.builder; }

  ValueId padded_parameter(ValueId x, const Shape& shape, int64_t filters) {
    const ValueId value = b().constant(padded(*graph_.constant(x), shape));
    std::optional<Quantization> grid = graph_.values[x].quantization;
    if (grid && grid->scales.size() > 1) {
      grid->scales.resize(filters, double{grid->scales.back()});
      grid->zero_points.resize(filters, 0);
    }
    copy_.graph.values[value].quantization = grid;
    return value;
  }

  std::optional<ValueId> widen_layer(const Node& node, const Node& draft) {
    const ValueId x = node.inputs[kInput];
    Shape w = graph_.shape(node.inputs[kWeights]);
    const bool is_wide = wide_.contains(x), is_depthwise = w[0] > 1 && w[1] == 1 && w[2] == 1;
    if (graph_.constant(node.inputs[kWeights]) == nullptr ||
        graph_.constant(node.inputs[kBias]) == nullptr ||
        (w[0] > 1 && !(is_depthwise && is_wide))) {
      return std::nullopt;
    }
    const ValueId input = is_wide ? wide_.at(x) : draft.inputs[kInput];
    w[is_depthwise ? 0 : 2] = b().shape(input)[1];
    if (!is_depthwise) w[1] = round_up(w[1], multiple_);
    const int64_t filters = w[0] * w[1];
    return b().add(node.op, {input, padded_parameter(node.inputs[kWeights], w, filters),
                             padded_parameter(node.inputs[kBias], {filters}, filters)});
  }

  std::optional<ValueId> widen_view(const Node& node) {
    const ValueId x = wide_.at(node.inputs[0]);
    const Shape &from = graph_.shape(node.inputs[0]), &to = graph_.shape(node.outputs[0]);
    if (to.size() < 2 || to[1] != from[1] || element_count(to) != element_count(from) ||
        pixel_for_pixel(from, to) != view_of(node.op)) {
      return std::nullopt;
    }
    const Shape shape = with_channels(to, b().shape(x)[1]);
    const std::optional<Layout> view = pixel_for_pixel(b().shape(x), shape);
    return view ? std::optional(b().view(x, shape, *view)) : std::nullopt;
  }

  std::optional<ValueId> widen(const Node& node, const Node& draft) {
    // None of these makes an infinity of a finite number, which a weight of 0 would turn into NaN.
    constexpr std::array kPerChannel = {
        Op::kAdd,      Op::kAveragePool, Op::kClip,      Op::kDequantize, Op::kGelu,
        Op::kGeluTanh, Op::kHardSigmoid, Op::kHardSwish, Op::kLeakyRelu,  Op::kMaxPool,
        Op::kMul,      Op::kQuantize,    Op::kSigmoid,   Op::kSub,        Op::kTanh};
    if (node.op.as<ops::Convolution>()) return widen_layer(node, draft);
    if (!std::ranges::all_of(node.inputs, [&](ValueId x) { return wide_.contains(x); }))
      return std::nullopt;
    if (node.op == Op::kView) return widen_view(node);
    if (std::ranges::count(kPerChannel, node.op.kind()) == 0) return std::nullopt;
    std::vector<ValueId> inputs = node.inputs;
    for (ValueId& x : inputs) x = wide_.at(x);
    return b().add(node.op, inputs);
  }

  const Graph& graph_;
  int64_t multiple_;
  quant::GraphCopy copy_;
  /// For a value of the original, the copy that has more channels on axis 1.
  std::map<ValueId, ValueId> wide_;
};

}  // namespace

Graph pad_channels(const Graph& graph, int64_t multiple) { return Padder(graph, multiple).run(); }

}  // namespace edgewise::htp
