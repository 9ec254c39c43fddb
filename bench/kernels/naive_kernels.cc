#include "naive_kernels.h"

#include "backends/opencl/kernels/operands.h"
#include "ops/convolution.h"
#include "ops/pool.h"

namespace edgewise::bench {
namespace {

using namespace opencl;
using namespace weighted;

/// A Linear is a convolution of images that are one pixel high, through a window of one.
constexpr std::string_view kSource = R"cl(
kernel void naive(global const float* x, global const float* w, global const float* bias,
                  global const float* residual, global float* y, global int* overflow,
                  const struct SlidingWindow a) {
#if CHANNELS_LAST
  const int channel = get_global_id(0), column = get_global_id(1), row = get_global_id(2);
#else
  const int column = get_global_id(0), row = get_global_id(1), channel = get_global_id(2);
#endif
  if (channel >= a.y.channels || column >= a.y.width || row >= a.y.height) return;
  const int depth = EACH_CHANNEL ? 1 : a.x.channels, taps = a.down.size * a.across.size;
  x += a.x.offset + (EACH_CHANNEL ? channel * a.x.channel_stride : 0);
  float sum = POOL ? -INFINITY : bias[channel];
  for (int i = 0; i < a.down.size; ++i) {
    const int in_y = row * a.down.stride - a.down.pad_before + i * a.down.dilation;
    if (in_y < 0 || in_y >= a.x.height) continue;
    for (int j = 0; j < a.across.size; ++j) {
      const int in_x = column * a.across.stride - a.across.pad_before + j * a.across.dilation;
      if (in_x < 0 || in_x >= a.x.width) continue;
      global const float* from = x + in_y * a.x.row_stride + in_x * a.x.column_stride;
      global const float* by = w + (channel * taps + i * a.across.size + j) * depth;
      for (int k = 0; k < depth; ++k) {
        sum = POOL ? max(sum, *from) : sum + from[k * a.x.channel_stride] * by[k];
      }
    }
  }
  if (a.epilogue.has_residual) {
    sum += residual[pixel(a.residual, 0, row, column) + channel * a.residual.channel_stride];
  }
  if (!POOL) sum = min(max(sum, a.epilogue.alpha), a.epilogue.beta);
  y[pixel(a.y, 0, row, column) + channel * a.y.channel_stride] = sum;
}
)cl";

bool computes(const Step& step) {
  if (!step.op.is(Op::kLinear, Op::kConv)) return step.op == Op::kMaxPool;
  const Shape& w = step.inputs[kWeights].shape();
  const Activation activation = step.op.activation();
  return (w[0] == 1 || w[1] * w[2] == 1) && (!activation || activation.kind == Op::kClip);
}

std::optional<FeatureMap> as_feature_map(Operand operand) {
  if (operand.type.rank() == 2) {
    const Shape shape = operand.shape();
    const std::optional<Layout> layout = operand.layout.through(Layout::transpose(shape, {1, 0}));
    if (!layout) return std::nullopt;
    operand = {{DType::kFloat32, {1, shape[1], shape[0]}}, *layout};
  }
  const std::optional<FeatureMap> map = feature_map_of(operand);
  return map && map->items == 1 ? map : std::nullopt;
}

Layout weights_layout(const Shape& shape) {
  const int64_t taps = element_count(shape.from(3));
  return {{shape[0] * shape[1], taps * shape[2]}, {shape[2], 1}, {taps, shape[2]}};
}

std::vector<Step> propose(bool channels_last, const Request& request) {
  Step step = channels_last ? with_channels_last(request.step) : request.step;
  for (size_t i = 0; i < step.operand_count() && !channels_last; ++i) {
    Operand& each = step.operand(i);
    if (each.type.rank() == 2) each.layout = Layout::ordered(each.shape(), {1, 0});
  }
  if (step.op != Op::kMaxPool)
    step.inputs[kWeights].layout = weights_layout(step.inputs[kWeights].shape());
  return {step};
}

Launches launch_naive(const opencl::Family& family, bool channels_last, const Step& step) {
  const bool pool = step.op == Op::kMaxPool, has_residual = step.inputs.size() > kResidual;
  const auto x = as_feature_map(step.inputs[kInput]), y = as_feature_map(step.output());
  const auto residual = has_residual ? as_feature_map(step.inputs[kResidual]) : y;
  if (!x || !y || !residual) return {};
  SlidingWindow sliding{*x, *residual, *y};
  Launch launch{.function = "naive", .source = kSource, .group = family.groups[0]};
  Window slides = {Slide{}};
  if (pool) {
    slides = step.op.get<ops::Pool>().window();
  } else {
    const Operand& weights = step.inputs[kWeights];
    const std::optional<Epilogue> epilogue = epilogue_of(step, launch);
    if (!epilogue || weights.layout != weights_layout(weights.shape())) return {};
    sliding.epilogue = *epilogue;
    if (step.op == Op::kConv) slides = window(step.op, weights.shape());
  }
  std::tie(sliding.down, sliding.across) = axes_of(slides);
  launch.define("LANES", 4);
  launch.define("POOL", pool);
  launch.define("EACH_CHANNEL", pool || step.inputs[kWeights].shape()[0] > 1);
  launch.define("CHANNELS_LAST", channels_last);
  launch.bindings = {operand(kInput), operand_or_zeros(step, kWeights),
                     operand_or_zeros(step, kBias), operand_or_zeros(step, kResidual),
                     output_of(step)};
  launch.grid = {y->width, y->height, y->channels};
  if (channels_last) launch.grid = {y->channels, y->width, y->height};
  launch.group = {16, channels_last ? 4 : 1};
  launch.pass(sliding);
  return {launch};
}

}  // namespace

Kernels naive_kernels(const opencl::Family& family, bool channels_last) {
  Kernels kernels = kernels_of(family);
  std::erase_if(kernels, [](const Kernel& kernel) {
    return std::ranges::any_of(std::array{"linear", "conv", "depthwise", "pool"},
                               [&](const char* stem) { return kernel.name.starts_with(stem); });
  });
  kernels.push_back({"naive", computes, std::bind_front(propose, channels_last),
                     std::bind_front(launch_naive, std::cref(family), channels_last)});
  return kernels;
}

}  // namespace edgewise::bench
