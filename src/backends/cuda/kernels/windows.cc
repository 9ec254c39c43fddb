// What works on each channel of an image by itself: depthwise convolutions, pools and Resize.
#include "backends/cuda/kernel.h"
#include "ops/convolution.h"

namespace edgewise::cuda {
namespace {

/// A thread computes `pixels` pixels, each from `taps` inputs.
Launch image_launch(std::string_view function, const SlidingWindow& sliding, int pixels,
                    double taps) {
  constexpr double kTapsPerNanosecond = 300;
  const FeatureMap& y = sliding.y;
  const int64_t threads =
      int64_t{y.items} * y.height * ceil_div(y.width, pixels) * ceil_div(y.channels, kLanes);
  Launch launch{.files = {"images", function},
                .threads = pixels > 1 ? kDepthwiseThreads : kThreads,
                .nanoseconds = static_cast<double>(threads) * kLanes * taps / kTapsPerNanosecond};
  launch.spread(threads);
  launch.pass(sliding);
  return launch;
}

double taps_of(const SlidingWindow& sliding) {
  return static_cast<double>(sliding.down.size) * sliding.across.size;
}

bool has_whole_vectors(const SlidingWindow& sliding) {
  const auto is_aligned = [](const FeatureMap& map) {
    return starts_chunks(index_of(pixel_starts(map)).value());
  };
  return sliding.y.channels % kLanes == 0 && is_aligned(sliding.x) && is_aligned(sliding.y) &&
         sliding.epilogue.bias % kLanes == 0 &&
         (!sliding.epilogue.has_residual || is_aligned(sliding.residual));
}

bool computes_depthwise(const Step& step) {
  return is_depthwise(step) && has_kernel(step.op.activation());
}

Launches launch_depthwise(const Step& step) {
  const std::optional<SlidingWindow> sliding = read_depthwise(step);
  if (!sliding) return {};
  const bool unrolls = is_unrolled(step) && has_whole_vectors(*sliding);
  Launch launch = image_launch(unrolls ? "depthwise" : "window", *sliding, unrolls ? kPixels : 1,
                               2 * taps_of(*sliding));
  if (unrolls) {
    launch.define("ALIGNED", true);
    launch.define("TAPS", sliding->across.size);
    launch.define("STRIDE", sliding->across.stride);
  }
  launch.define_activation(step.op.activation());
  launch.bindings = {Binding::operand(weighted::kInput), Binding::operand(weighted::kWeights),
                     Binding::operand(weighted::kBias),
                     Binding::operand_or_null(step, weighted::kResidual), Binding::output(step)};
  return {launch};
}

Launches launch_pool(const Step& step) {
  const std::optional<SlidingWindow> sliding = read_pool(step);
  if (!sliding) return {};
  Launch launch = image_launch("window", *sliding, 1, taps_of(*sliding));
  launch.define(step.op == Op::kMaxPool ? "MAXIMUM" : "AVERAGE", 1);
  launch.bindings = {Binding::operand(0), {}, {}, {}, Binding::output(step)};
  return {launch};
}

Launches launch_resize(const Step& step) {
  const std::optional<SlidingWindow> sliding = read_maps(step);
  if (!sliding) return {};
  const std::vector<Samples> table = resize_table(step);
  const int taps = std::ranges::max(table, {}, &Samples::count).count;
  Launch launch = image_launch("resize", *sliding, 1, taps * taps);
  const auto bytes = std::as_bytes(std::span(table));
  launch.table.assign(bytes.begin(), bytes.end());
  launch.bindings = {Binding::operand(0), {Binding::Kind::kTable}, Binding::output(step)};
  return {launch};
}

}  // namespace

void add_windows(Kernels& kernels) {
  const auto propose = [](const Request& r) { return std::vector{with_channels_last(r.step)}; };
  kernels.push_back({"depthwise", computes_depthwise, propose_depthwise, launch_depthwise});
  kernels.push_back({"pool", is_pool, propose, launch_pool});
  kernels.push_back({"resize", is_spatial_resize, propose, launch_resize});
}

}  // namespace edgewise::cuda
