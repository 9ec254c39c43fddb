// What works on each channel of an image by itself: depthwise convolutions, pools and Resize.
#include "backends/opencl/kernels/operands.h"
#include "ops/convolution.h"
#include "ops/pool.h"
#include "ops/resize.h"

namespace edgewise::opencl {
namespace {

using namespace weighted;

/// How many neighbours share their loads in cl/depthwise.cl.
constexpr int kPixels = 4;

bool is_on_images(const Step& step) { return is_image(step.output()) && is_plain_float(step); }

std::optional<SlidingWindow> read_maps(const Step& step) {
  const std::optional<FeatureMap> x = channels_last_map_of(step.inputs[0]);
  const std::optional<FeatureMap> y = channels_last_map_of(step.output());
  if (!x || !y) return std::nullopt;
  return SlidingWindow{.x = *x, .y = *y};
}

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

bool is_depthwise(const Step& step) {
  if (step.op != Op::kConv) return false;
  const Shape& w = step.inputs[kWeights].shape();
  return w[1] == 1 && w[2] == 1 && is_on_images(step) && has_kernel(step.op.activation());
}

/// The channels of each tap are adjacent.
Layout by_taps(const Shape& weights) {
  return {{weights[0], 1}, {element_count(weights.from(1)), weights[0]}};
}

std::vector<Step> propose_depthwise(const Request& request) {
  Step step = with_channels_last(request.step);
  step.inputs[kWeights].layout = by_taps(step.inputs[kWeights].shape());
  return {step};
}

/// Whether the window is one of the common ones, which are worth a kernel each.
bool is_unrolled(const Step& step) {
  const Slide across = window(step.op, step.inputs[kWeights].shape()).back();
  return (across.size == 3 || across.size == 5 || across.size == 7) && across.stride <= 2 &&
         across.dilation == 1;
}

Launches launch_depthwise(const Family& family, bool images, const Step& step) {
  const Operand& weights = step.inputs[kWeights];
  const bool unrolled = is_unrolled(step);
  Launch launch = launch_of(unrolled ? "depthwise" : "window", family, family.lanes);
  std::optional<SlidingWindow> sliding = read_maps(step);
  const std::optional<Epilogue> epilogue = epilogue_of(step, launch);
  if (!sliding || !epilogue || weights.layout != by_taps(weights.shape())) return {};
  if (images && !starts_on_texels(pixel_starts(sliding->x))) return {};
  if (epilogue->has_residual) {
    const std::optional<FeatureMap> residual = channels_last_map_of(step.inputs[kResidual]);
    if (!residual) return {};
    sliding->residual = *residual;
  }
  sliding->epilogue = *epilogue;
  std::tie(sliding->down, sliding->across) = axes_of(window(step.op, weights.shape()));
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

bool is_pool(const Step& step) {
  return step.op.is(Op::kMaxPool, Op::kAveragePool) && is_on_images(step);
}

Launches launch_pool(const Family& family, const Step& step) {
  std::optional<SlidingWindow> sliding = read_maps(step);
  if (!sliding) return {};
  const auto& pool = step.op.get<ops::Pool>();
  std::tie(sliding->down, sliding->across) = axes_of(pool.window());
  sliding->counts_pads = pool.counts_pads;
  Launch launch = launch_of("window", family, family.lanes);
  launch.define(step.op == Op::kMaxPool ? "MAXIMUM" : "AVERAGE", 1);
  launch.bindings = {operand(0), zeros(), zeros(), zeros(), output_of(step)};
  return finished(std::move(launch), family, *sliding, 1, taps_of(*sliding), family.buffer_load);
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
         [](const Step& step) { return is_depthwise(step) && is_unrolled(step); },
         propose_depthwise, std::bind_front(launch_depthwise, own, images)});
  }
  kernels.push_back({"depthwise",
                     [](const Step& step) { return is_depthwise(step) && !is_unrolled(step); },
                     propose_depthwise, std::bind_front(launch_depthwise, own, false)});
  kernels.push_back({"pool", is_pool, propose, std::bind_front(launch_pool, own)});
  kernels.push_back({"resize", is_spatial_resize, propose, std::bind_front(launch_resize, own)});
}

}  // namespace edgewise::opencl
