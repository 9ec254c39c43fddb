// Primitives that no kernel computes, written as others once nothing is left to fuse with them.
#include "legalize/rules.h"
#include "ops/index.h"
#include "ops/pool.h"

namespace edgewise::rules {
namespace {

using namespace weighted;

/// A deeper window, or a longer stride, would make too many nodes.
constexpr int64_t kMostPlanes = 64;

bool is_float_volume(const Rewriter& r, const Node& node) {
  const TensorType& x = r.type(node.inputs[0]);
  return x.dtype == DType::kFloat32 && x.rank() == 5 && x.count() != 0;
}

/// From [batch, channels, depth, height, width] to [batch * depth, channels, height, width].
ValueId to_planes(Rewriter& r, ValueId volume) {
  const Shape& s = r.shape(volume);
  return r.reshape(r.transpose(volume, {0, 2, 1, 3, 4}), {s[0] * s[2], s[1], s[3], s[4]});
}

ValueId to_volume(Rewriter& r, ValueId planes, Size batch) {
  const Shape& s = r.shape(planes);
  return r.transpose(r.reshape(planes, {batch, s[0] / batch, s[1], s[2], s[3]}), {0, 2, 1, 3, 4});
}

/// `volume` after `before` planes of zeros, and cut or filled up to `depth` planes.
ValueId shift_planes(Rewriter& r, ValueId volume, Size before, Size depth) {
  before = min(before, depth);
  const Size kept = min(r.shape(volume)[2], depth - before);
  const auto zeros = [&](Size planes) {
    TensorType type = r.type(volume);
    type.shape[2] = planes;
    return r.filled(type, 0);
  };
  return r.concat({zeros(before), r.slice(volume, 2, 0, kept), zeros(depth - before - kept)}, 2);
}

ValueId weights_at_depth(Rewriter& r, ValueId weights, int64_t tap) {
  Shape shape = r.shape(weights);
  shape.erase(3);
  return r.reshape(r.slice(weights, 3, tap, 1), shape);
}

/// Adds the bias and the residual of a convolution to its sums, and applies its activation.
ValueId finish(Rewriter& r, const Node& node, ValueId sums) {
  Shape per_channel(r.type(sums).rank(), 1);
  per_channel[1] = r.shape(sums)[1];
  if (r.scalar(node.inputs[kBias]) != 0) {
    sums = r.elementwise(Op::kAdd, {sums, r.reshape(node.inputs[kBias], per_channel)});
  }
  if (node.inputs.size() > kResidual) sums = r.add(Op::kAdd, {sums, node.inputs[kResidual]});
  return r.activate(sums, node.op.activation());
}

/// Each plane of the weights adds its convolution to that of the one before.
ValueId convolve_planes(Rewriter& r, const Node& node, const Slide& down, const Window& plane) {
  const Shape& y = r.shape(node.outputs[0]);
  const ValueId x = shift_planes(r, node.inputs[kInput], down.pad_before,
                                 (y[2] - 1) * down.stride + down.reach());
  std::optional<ValueId> sums;
  if (node.inputs.size() > kResidual) sums = to_planes(r, node.inputs[kResidual]);
  for (int64_t tap = 0; tap < down.size; ++tap) {
    std::vector<ValueId> inputs = {
        to_planes(r, r.slice(x, 2, tap * down.dilation, y[2], down.stride)),
        weights_at_depth(r, node.inputs[kWeights], tap),
        tap == 0 ? node.inputs[kBias] : r.filled(r.type(node.inputs[kBias]), 0)};
    if (sums) inputs.push_back(*sums);
    const Op conv = node.op.with(plane);
    sums = r.add(tap == down.size - 1 ? conv : conv.with(Activation{}), inputs);
  }
  return to_volume(r, *sums, y[0]);
}

/// Each plane of the weights adds to every stride-th plane of the output: to one phase.
ValueId spread_planes(Rewriter& r, const Node& node, const Slide& down, const Window& plane) {
  const Shape& y = r.shape(node.outputs[0]);
  const Size depth = ceil_div(down.pad_before + y[2], down.stride);
  const TensorType phase_type{DType::kFloat32, {y[0], y[1], depth, y[3], y[4]}};
  const ValueId none = r.filled(phase_type, 0), no_bias = r.filled(r.type(node.inputs[kBias]), 0);
  std::vector<ValueId> phases(down.stride, none);
  for (int64_t tap = 0; tap < down.size; ++tap) {
    const ValueId planes = r.add(node.op.with(plane).with(Activation{}),
                                 {to_planes(r, node.inputs[kInput]),
                                  weights_at_depth(r, node.inputs[kWeights], tap), no_bias});
    const int64_t offset = tap * down.dilation;
    const ValueId term = shift_planes(r, to_volume(r, planes, y[0]), offset / down.stride, depth);
    ValueId& phase = phases[offset % down.stride];
    phase = phase == none ? term : r.add(Op::kAdd, {phase, term});
  }
  for (ValueId& phase : phases) phase = r.reshape(phase, {y[0], y[1], depth, 1, y[3], y[4]});
  const ValueId sums =
      r.reshape(r.concat(phases, 3), {y[0], y[1], depth * down.stride, y[3], y[4]});
  return finish(r, node, r.slice(sums, 2, down.pad_before, y[2]));
}

/// Looks up rows of [groups, batch, rows, columns], where the index -1 stands for zeros.
ValueId gather_or_zeros(Rewriter& r, ValueId rows, const Tensor& indices) {
  TensorType zeros = r.type(rows);
  zeros.shape[2] = 1;
  return r.add(ops::Gather{2}, {r.concat({rows, r.filled(zeros, 0)}, 2), r.constant(indices)});
}

// These two take pixels as [groups, batch, pixels, inputs] and weights as [groups, outputs, inputs,
// taps]. `sources` has the input pixel for each output pixel and tap, or -1.

ValueId gather_then_multiply(Rewriter& r, ValueId pixels, ValueId weights, const Tensor& sources) {
  const Shape &x = r.shape(pixels), &w = r.shape(weights);
  const int64_t depth = w[3] * w[2];
  return r.add(Op::kMatMul, {r.reshape(gather_or_zeros(r, pixels, sources),
                                       {w[0], x[1] * sources.shape()[0], depth}),
                             r.reshape(r.transpose(weights, {0, 3, 2, 1}), {w[0], depth, w[1]})});
}

/// A transposed convolution has no padding, so no weight may be multiplied by a zero in its place.
ValueId multiply_then_gather(Rewriter& r, ValueId pixels, ValueId weights, const Tensor& sources) {
  const Shape &x = r.shape(pixels), &w = r.shape(weights);
  const int64_t taps = w[3];
  const ValueId products = r.add(
      Op::kMatMul, {r.reshape(pixels, {w[0], x[1] * x[2], w[2]}),
                    r.reshape(r.transpose(weights, {0, 2, 3, 1}), {w[0], w[2], taps * w[1]})});
  const Tensor rows = sources.copy();
  for (int64_t i = 0; i < rows.count(); ++i) {
    int64_t& row = rows.data<int64_t>()[i];
    if (row >= 0) row = row * taps + i % taps;
  }
  const ValueId terms =
      r.transpose(gather_or_zeros(r, r.reshape(products, {w[0], x[1], x[2] * taps, w[1]}), rows),
                  {0, 1, 2, 4, 3});
  return r.add(Op::kReduceSum, {r.reshape(terms, {r.type(terms).count() / taps, taps})});
}

}  // namespace

Result conv_by_planes(Rewriter& r, const Node& node) {
  if (!node.op.is(Op::kConv, Op::kConvTranspose) || !is_float_volume(r, node)) return std::nullopt;
  const Window slides = window(node.op, r.shape(node.inputs[kWeights]));
  const Slide& down = slides[0];
  if (std::max(down.size, down.stride) > kMostPlanes || down.pad_before < 0) return std::nullopt;
  const Window plane(slides.from(1));
  return node.op == Op::kConv ? convolve_planes(r, node, down, plane)
                              : spread_planes(r, node, down, plane);
}

Result pool_by_planes(Rewriter& r, const Node& node) {
  if (!node.op.is(Op::kMaxPool, Op::kAveragePool) || !is_float_volume(r, node)) return std::nullopt;
  const auto pool = [&](ValueId x, const Window& slides) {
    auto op = node.op.get<ops::Pool>();
    op.kernel_shape = {slides[0].size, slides[1].size};
    return r.add(Op(op).with(slides), {x});
  };
  const Window slides = node.op.get<ops::Pool>().window();
  const Shape &x = r.shape(node.inputs[0]), &y = r.shape(node.outputs[0]);
  const ValueId flat =
      to_volume(r, pool(to_planes(r, node.inputs[0]), Window(slides.from(1))), x[0]);
  return r.reshape(pool(r.reshape(flat, {x[0], x[1], x[2], y[3] * y[4]}), {slides[0], Slide{}}), y);
}

Result unfold_conv(Rewriter& r, const Node& node) {
  constexpr int64_t kLargestTable = 1 << 23, kLargestUnfolded = 1 << 28;
  if (!node.op.is(Op::kConv, Op::kConvTranspose)) return std::nullopt;
  const ValueId input = node.inputs[kInput], weights = node.inputs[kWeights];
  if (r.known(weights) != nullptr || r.dtype(weights) != DType::kFloat32 ||
      r.type(input).count() == 0) {
    return std::nullopt;
  }
  const Shape &x = r.shape(input), &w = r.shape(weights), &y = r.shape(node.outputs[0]);
  const Shape kernel(w.from(3));
  const int64_t pixels = element_count(y.from(2)), taps = element_count(kernel);
  const bool transposed = node.op == Op::kConvTranspose;
  if (pixels > kLargestTable / taps ||
      x[0] * (transposed ? y[1] : x[1]) > kLargestUnfolded / (pixels * taps)) {
    return std::nullopt;
  }

  const Tensor sources({DType::kInt64, {pixels, taps}});
  const Window slides = window(node.op, w);
  Dims at(y.size(), 0), tap(kernel.size(), 0);
  for (int64_t i = 0; i < sources.count(); ++i) {
    sources.data<int64_t>()[i] = source_pixel(slides, x, at, tap, transposed);
    if (!advance(tap, kernel)) advance(at, y);
  }
  const int64_t groups = w[0], outputs = w[1];
  const ValueId rows =
      r.transpose(r.reshape(input, {x[0], groups, w[2], element_count(x.from(2))}), {1, 0, 3, 2});
  const ValueId filters = r.reshape(weights, {groups, outputs, w[2], taps});
  const ValueId sums = transposed ? multiply_then_gather(r, rows, filters, sources)
                                  : gather_then_multiply(r, rows, filters, sources);
  return finish(
      r, node,
      r.reshape(r.transpose(r.reshape(sums, {groups, x[0], pixels, outputs}), {1, 0, 3, 2}), y));
}

Result pad_to_concat(Rewriter& r, const Node& node) {
  if (node.op != Op::kPad) return std::nullopt;
  const Sizes& pads = node.op.get<ops::Pad>().pads;
  const size_t rank = pads.size() / 2;
  ValueId x = node.inputs[0];
  for (size_t axis = 0; axis < rank; ++axis) {
    const auto border = [&](Size size) {
      Shape shape = r.shape(x);
      shape[axis] = size;
      return r.broadcast(node.inputs[1], shape);
    };
    x = r.concat({border(pads[axis]), x, border(pads[rank + axis])}, axis);
  }
  return x;
}

Result linear_to_matmul(Rewriter& r, const Node& node) {
  if (node.op != Op::kLinear || r.known(node.inputs[kWeights]) != nullptr) return std::nullopt;
  const Shape &x = r.shape(node.inputs[kInput]), &y = r.shape(node.outputs[0]);
  const ValueId matmul = r.add(Op::kMatMul, {r.reshape(node.inputs[kInput], {1, x[0], x[1]}),
                                             r.transpose(node.inputs[kWeights], {0, 2, 1})});
  ValueId sum = r.reshape(matmul, y);
  for (size_t i = kBias; i < node.inputs.size(); ++i) {
    if (r.scalar(node.inputs[i]) != 0) sum = r.elementwise(Op::kAdd, {sum, node.inputs[i]});
  }
  return r.activate(sum, node.op.activation());
}

}  // namespace edgewise::rules
