// What works on each channel of an image by itself: depthwise convolutions, pools and Resize.
#include "backends/opencl/kernels/operands.h"
#include "ops/convolution.h"

namespace edgewise::opencl {
namespace {

using namespace weighted;

/// How many neighbours share their loads in cl/depthwise.cl.
constexpr int kPixels = 4;

/// A work-item computes `pixels` pixels from `loads` vectors.
Launches finished(Launch launch, const Family& family, const SlidingWindow& sliding, int pixels,
                  double loads, double load_cost) {
  const FeatureMap& y = sliding.y;
  launch.grid = {ceil_div(y.channels, family.lanes), ceil_div(y.width, pixels),
                 int64_t{y.items} * y.height};
  launch.operations = family.lanes * (loads * (load_cost + 2) + 8 * pixels);
  launch.pass(sliding);
  return {std::move(launch)};
}

double taps_of(const SlidingWindow& sliding) {
  return static_cast<double>(sliding.down.size) * sliding.across.size;
}

bool computes_depthwise(const Step& step) {
  return is_depthwise(step) && has_kernel(step.op.activation());
}

Launches launch_depthwise(const Family& family, bool images, const Step& step) {
  const bool unrolled = is_unrolled(step);
  Launch launch = launch_of(unrolled ? "depthwise" : "window", family, family.lanes);
  const std::optional<SlidingWindow> sliding = read_depthwise(step);
  if (!sliding || (images && !starts_on_texels(pixel_starts(sliding->x)))) return {};
  define_activation(launch, step.op.activation());
  launch.bindings = {operand(kInput, images), operand(kWeights), operand(kBias),
                     operand_or_zeros(step, kResidual), output_of(step)};
  const double load_cost = images ? family.image_load : family.buffer_load;
  if (!unrolled) {
    launch.define("WEIGHTED", 1);
    return finished(std::move(launch), family, *sliding, 1, 2 * taps_of(*sliding), load_cost);
  }
  const Axis& across = sliding->across;
  launch.define("PIXELS", kPixels);
  launch.define("TAPS", across.size);
  launch.define("STRIDE", across.stride);
  const double loads = sliding->down.size * ((kPixels - 1) * across.stride + 2.0 * across.size);
  return finished(std::move(launch), family, *sliding, kPixels, loads, load_cost);
}

Launches launch_pool(const Family& family, const Step& step) {
  const std::optional<SlidingWindow> sliding = read_pool(step);
  if (!sliding) return {};
  Launch launch = launch_of("window", family, family.lanes);
  launch.define(step.op == Op::kMaxPool ? "MAXIMUM" : "AVERAGE", 1);
  launch.bindings = {operand(0), zeros(), zeros(), zeros(), output_of(step)};
  return finished(std::move(launch), family, *sliding, 1, taps_of(*sliding), family.buffer_load);
}

Launches launch_resize(const Family& family, const Step& step) {
  const std::optional<SlidingWindow> sliding = read_maps(step);
  if (!sliding) return {};
  const std::vector<Samples> table = resize_table(step);
  Launch launch = launch_of("resize", family, family.lanes);
  const auto bytes = std::as_bytes(std::span(table));
  launch.table.assign(bytes.begin(), bytes.end());
  launch.bindings = {operand(0), {Binding::Kind::kTable}, output_of(step)};
  const int taps = std::ranges::max(table, {}, &Samples::count).count;
  return finished(std::move(launch), family, *sliding, 1, taps * taps, family.buffer_load);
}

}  // namespace

void add_windows(Kernels& kernels, const Family& family) {
  const auto own = std::cref(family);
  const auto propose = [](const Request& r) { return std::vector{with_channels_last(r.step)}; };
  for (const bool images : {false, true}) {
    if (images && family.image_load == 0) continue;
    kernels.push_back(
        {fmt::format("depthwise_{}x{}{}", kPixels, family.lanes, images ? "_image" : ""),
         [](const Step& step) { return computes_depthwise(step) && is_unrolled(step); },
         propose_depthwise, std::bind_front(launch_depthwise, own, images)});
  }
  kernels.push_back(
      {"depthwise", [](const Step& step) { return computes_depthwise(step) && !is_unrolled(step); },
       propose_depthwise, std::bind_front(launch_depthwise, own, false)});
  kernels.push_back({"pool", is_pool, propose, std::bind_front(launch_pool, own)});
  kernels.push_back({"resize", is_spatial_resize, propose, std::bind_front(launch_resize, own)});
}

}  // namespace edgewise::opencl
