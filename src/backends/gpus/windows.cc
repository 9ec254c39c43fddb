#include "backends/gpus/operands.h"
#include "ops/convolution.h"
#include "ops/pool.h"
#include "ops/resize.h"

namespace edgewise::gpus {
namespace {

bool is_on_images(const Step& step) { return is_image(step.output()) && is_plain_float(step); }

/// The channels of each tap are adjacent.
Layout by_taps(const Shape& weights) {
  return {{weights[0], 1}, {element_count(weights.from(1)), weights[0]}};
}

Window window_of(const Step& conv) {
  return weighted::window(conv.op, conv.inputs[weighted::kWeights].shape());
}

}  // namespace

bool is_depthwise(const Step& step) {
  if (step.op != Op::kConv) return false;
  const Shape& w = step.inputs[weighted::kWeights].shape();
  return w[1] == 1 && w[2] == 1 && is_on_images(step);
}

bool is_unrolled(const Step& step) {
  const Slide across = window_of(step).back();
  return (across.size == 3 || across.size == 5 || across.size == 7) && across.stride <= 2 &&
         across.dilation == 1;
}

bool is_pool(const Step& step) {
  return step.op.is(Op::kMaxPool, Op::kAveragePool) && is_on_images(step);
}

std::vector<Step> propose_depthwise(const Request& request) {
  Step step = with_channels_last(request.step);
  Operand& weights = step.inputs[weighted::kWeights];
  weights.layout = by_taps(weights.shape());
  return {step};
}

std::optional<SlidingWindow> read_maps(const Step& step) {
  const std::optional<FeatureMap> x = channels_last_map_of(step.inputs[0]);
  const std::optional<FeatureMap> y = channels_last_map_of(step.output());
  if (!x || !y) return std::nullopt;
  return SlidingWindow{.x = *x, .y = *y};
}

std::optional<SlidingWindow> read_depthwise(const Step& step) {
  const Operand& weights = step.inputs[weighted::kWeights];
  std::optional<SlidingWindow> sliding = read_maps(step);
  const std::optional<Epilogue> epilogue = epilogue_of(step);
  if (!sliding || !epilogue || weights.layout != by_taps(weights.shape())) return std::nullopt;
  if (epilogue->has_residual) {
    const auto residual = channels_last_map_of(step.inputs[weighted::kResidual]);
    if (!residual) return std::nullopt;
    sliding->residual = *residual;
  }
  sliding->epilogue = *epilogue;
  std::tie(sliding->down, sliding->across) = axes_of(window_of(step));
  return sliding;
}

std::optional<SlidingWindow> read_pool(const Step& step) {
  std::optional<SlidingWindow> sliding = read_maps(step);
  if (!sliding) return std::nullopt;
  const auto& pool = step.op.get<ops::Pool>();
  std::tie(sliding->down, sliding->across) = axes_of(pool.window());
  sliding->counts_pads = pool.counts_pads;
  return sliding;
}

bool is_spatial_resize(const Step& step) {
  if (step.op != Op::kResize || !is_on_images(step)) return false;
  const Floats& scales = step.op.get<ops::Resize>().scales;
  return scales[0] == 1 && scales[1] == 1 &&
         std::ranges::equal(step.inputs[0].shape().before(2), step.output().shape().before(2));
}

std::vector<Samples> resize_table(const Step& step) {
  const auto& resize = step.op.get<ops::Resize>();
  const Shape &from = step.inputs[0].shape(), &to = step.output().shape();
  std::vector<Samples> table;
  if (to.size() == 3) table.push_back({1, {0}, {1}});
  for (size_t axis = 2; axis < to.size(); ++axis) {
    for (int64_t output = 0; output < to[axis]; ++output) {
      Samples& samples = table.emplace_back();
      for (const Tap& tap : resize.taps(axis, output, from[axis])) {
        samples.indices[samples.count] = narrow(tap.index);
        samples.weights[samples.count++] = static_cast<float>(tap.weight);
      }
    }
  }
  return table;
}

}  // namespace edgewise::gpus
