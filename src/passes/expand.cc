// Primitives that are spelled in others, once nothing is left to fuse with them.
#include "ops/product.h"
#include "passes/rules.h"

namespace edgewise::rules {
namespace {

using namespace weighted;

/// Output position p of an uncropped transposed convolution, at stride s, is phase p % s of
/// position p / s of an ordinary convolution with this window.
Slide phase_slide(const Slide& transposed, int64_t input_size, int64_t output_size) {
  const int64_t size = ceil_div(transposed.reach(), transposed.stride);
  const int64_t positions = ceil_div(transposed.pad_before + output_size, transposed.stride);
  return {size, 1, 1, size - 1, std::max<int64_t>(positions - input_size, 0)};
}

/// [groups, phases * outputs, inputs, taps...], with the phases of the two axes in row-major order.
Tensor phase_weights(const Tensor& weights, const Window& transposed, const Window& window) {
  const Shape& w = weights.shape();
  const Slide &rows = transposed[0], &columns = transposed[1];
  const int64_t filters = w[1] * w[2], taps = window[0].size * window[1].size;
  Tensor result(
      {DType::kFloat32,
       {w[0], rows.stride * columns.stride * w[1], w[2], window[0].size, window[1].size}});
  const Tensor source = weights.dense();
  const float* from = source.data<float>();
  for (int64_t group = 0; group < w[0]; ++group) {
    for (int64_t filter = 0; filter < filters; ++filter) {
      for (int64_t y = 0; y < rows.reach(); y += rows.dilation) {
        for (int64_t x = 0; x < columns.reach(); x += columns.dilation) {
          const int64_t phase =
              (group * rows.stride + y % rows.stride) * columns.stride + x % columns.stride;
          const int64_t flipped_tap =
              taps - 1 - (y / rows.stride * window[1].size + x / columns.stride);
          result.data<float>()[(phase * filters + filter) * taps + flipped_tap] = *from++;
        }
      }
    }
  }
  return result;
}

}  // namespace

Result pad_to_concat(Rewriter& r, const Node& node) {
  if (node.op != "Pad") return std::nullopt;
  const Ints& pads = node.attributes.ints("pads");
  const size_t rank = pads.size() / 2;
  ValueId x = node.inputs[0];
  for (size_t axis = 0; axis < rank; ++axis) {
    const auto border = [&](int64_t size) {
      Shape shape = r.shape(x);
      shape[axis] = size;
      return r.broadcast(node.inputs[1], shape);
    };
    x = r.concat({border(pads[axis]), x, border(pads[rank + axis])}, axis);
  }
  return x;
}

Result linear_to_matmul(Rewriter& r, const Node& node) {
  if (node.op != "Linear" || r.known(node.inputs[kWeights]) != nullptr) return std::nullopt;
  const Shape &x = r.shape(node.inputs[kInput]), &y = r.shape(node.outputs[0]);
  const ValueId product = r.add("MatMul", {r.reshape(node.inputs[kInput], {1, x[0], x[1]}),
                                           r.transpose(node.inputs[kWeights], {0, 2, 1})});
  ValueId sum = r.reshape(product, y);
  for (size_t i = kBias; i < node.inputs.size(); ++i) {
    if (r.scalar(node.inputs[i]) != 0) sum = r.elementwise("Add", {sum, node.inputs[i]});
  }
  return r.activate(sum, Activation::fused_in(node.attributes));
}

Result transposed_to_conv(Rewriter& r, const Node& node) {
  if (node.op != "ConvTranspose" || node.inputs.size() > kResidual) return std::nullopt;
  const Tensor* weights = r.known(node.inputs[kWeights]);
  const Shape &x = r.shape(node.inputs[kInput]), &y = r.shape(node.outputs[0]);
  if (weights == nullptr || weights->dtype() != DType::kFloat32 || x.size() != 4)
    return std::nullopt;
  const Window transposed = window(node.attributes, weights->shape());
  if (transposed[0].pad_before < 0 || transposed[1].pad_before < 0) return std::nullopt;

  const Window slides = {phase_slide(transposed[0], x[2], y[2]),
                         phase_slide(transposed[1], x[3], y[3])};
  Attributes attributes = node.attributes;
  write_window(slides, attributes);
  const int64_t groups = weights->shape()[0], outputs = weights->shape()[1];
  const int64_t sy = transposed[0].stride, sx = transposed[1].stride;
  const ValueId bias =
      r.broadcast(r.reshape(node.inputs[kBias], {groups, 1, outputs}), {groups, sy * sx, outputs});
  const ValueId phases =
      r.add("Conv",
            {node.inputs[kInput], r.constant(phase_weights(*weights, transposed, slides)),
             r.reshape(bias, {y[1] * sy * sx})},
            attributes);

  const int64_t height = r.shape(phases)[2], width = r.shape(phases)[3];
  ValueId result = r.reshape(phases, {x[0], groups, sy, sx, outputs, height, width});
  result =
      r.reshape(r.transpose(result, {0, 1, 4, 5, 2, 6, 3}), {x[0], y[1], height * sy, width * sx});
  result = r.slice(result, 2, transposed[0].pad_before, y[2]);
  return r.slice(result, 3, transposed[1].pad_before, y[3]);
}

}  // namespace edgewise::rules
