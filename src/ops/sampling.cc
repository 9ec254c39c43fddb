#include "ops/sampling.h"

#include <cmath>

#include "base/interrupt.h"
#include "ops/index.h"

namespace edgewise {
namespace {

/// The position of an attribute among `choices`. The first is the default.
uint8_t choice(const Attributes& attributes, std::string_view name,
               std::initializer_list<std::string_view> choices) {
  const std::string_view value = attributes.text(name, *choices.begin());
  const auto* found = std::ranges::find(choices, value);
  require(found != choices.end(), "{} '{}' is not supported", name, value);
  return static_cast<uint8_t>(found - choices.begin());
}

std::vector<TensorType> infer_grid_sample(const Signature& s) {
  s.expect_inputs(2);
  [[maybe_unused]] const GridSampler valid(s.attributes);
  const TensorType &x = s.inputs[0], &grid = s.inputs[1];
  require(x.rank() > 2 && element_count(x.shape.from(2)) > 0, "the input has no pixels");
  s.expect_rank(1, x.rank());
  if (!is_float(grid.dtype) || grid.shape[0] != x.shape[0] ||
      grid.shape.back() != std::ssize(x.shape) - 2) {
    fail("the grid is {}, which does not fit {}", to_string(grid), to_string(x));
  }
  Shape shape(x.shape.before(2));
  shape.append(grid.shape.from(1).first(x.rank() - 2));
  return {{x.dtype, shape}};
}

void evaluate_grid_sample(const Evaluation& e) {
  const TensorRef &x = e.inputs[0], &grid = e.inputs[1], &y = e.outputs[0];
  const GridSampler sampler(e.attributes);
  const int64_t rank = grid.shape.back(), pixels = element_count(y.shape.from(2));
  InlineVector<Taps, kMaxRank> taps(rank, {});
  for (int64_t i = 0; i < y.shape[0] * pixels; ++i) {
    stop_if_interrupted(i);
    // The grid lists the innermost axis first.
    for (int64_t axis = 0; axis < rank; ++axis) {
      const auto coordinate = static_cast<float>(grid.get((i + 1) * rank - 1 - axis));
      taps[axis] = sampler.taps(coordinate, x.shape[axis + 2]);
    }
    const bool outside = std::ranges::any_of(taps, &Taps::empty);
    for (int64_t channel = 0; channel < x.shape[1]; ++channel) {
      const int64_t plane = i / pixels * x.shape[1] + channel;
      y.set(plane * pixels + i % pixels, outside ? 0 : interpolate(x, taps, plane));
    }
  }
}

bool takes_maximum(const Attributes& attributes) {
  return choice(attributes, "mode", {"avg", "max"}) == 1;
}

std::vector<TensorType> infer_roi_align(const Signature& s) {
  s.expect_inputs(3);
  s.expect_rank(0, 4);
  s.expect_rank(2, 1);
  takes_maximum(s.attributes);
  const TensorType& x = s.inputs[0];
  const int64_t count = s.inputs[2].shape[0];
  s.expect_type(1, {x.dtype, {count, 4}});
  s.expect_type(2, {DType::kInt64, {count}});
  require(element_count(x.shape.from(2)) > 0, "the input has no pixels");
  return {{x.dtype,
           {count, x.shape[1], s.attributes.integer("output_height", 1),
            s.attributes.integer("output_width", 1)}}};
}

/// In "max" mode, ONNX takes the largest of the weighted taps, not of their sums.
double pool_bin(const TensorRef& x, int64_t plane, const Region& region, int64_t row,
                int64_t column, bool maximum) {
  const int64_t samples = region.samples(0) * region.samples(1);
  double result = maximum && samples > 0 ? -HUGE_VAL : 0;
  for (int64_t i = 0; i < samples; ++i) {
    for (const Tap& down : region.taps(0, row, i / region.samples(1))) {
      for (const Tap& across : region.taps(1, column, i % region.samples(1))) {
        const double term = down.weight * across.weight *
                            x.get((plane * x.shape[2] + down.index) * x.shape[3] + across.index);
        result = maximum ? std::max(result, term) : result + term / static_cast<double>(samples);
      }
    }
  }
  return result;
}

void evaluate_roi_align(const Evaluation& e) {
  const TensorRef &x = e.inputs[0], &y = e.outputs[0];
  const bool maximum = takes_maximum(e.attributes);
  const int64_t width = y.shape[3], bins = y.shape[2] * width;
  for (int64_t i = 0; i < y.shape[0]; ++i) {
    const auto side = [&](int64_t j) { return static_cast<float>(e.inputs[1].get(4 * i + j)); };
    const Region region(e.attributes, x.shape, y.shape, {side(0), side(1), side(2), side(3)});
    const int64_t item = checked_index(e.inputs[2].get_int(i), x.shape[0]);
    for (int64_t channel = 0; channel < x.shape[1]; ++channel) {
      stop_if_interrupted(channel);
      for (int64_t bin = 0; bin < bins; ++bin) {
        y.set((i * x.shape[1] + channel) * bins + bin,
              pool_bin(x, item * x.shape[1] + channel, region, bin / width, bin % width, maximum));
      }
    }
  }
}

}  // namespace

double interpolate(const TensorRef& x, std::span<const Taps> taps, int64_t index) {
  if (taps.empty()) return x.get(index);
  const int64_t size = x.shape[x.rank() - taps.size()];
  double sum = 0;
  for (const Tap& tap : taps[0]) {
    sum += tap.weight * interpolate(x, taps.subspan(1), index * size + tap.index);
  }
  return sum;
}

GridSampler::GridSampler(const Attributes& attributes)
    : mode_(Mode{choice(attributes, "mode", {"linear", "nearest", "cubic"})}),
      padding_(Padding{choice(attributes, "padding_mode", {"zeros", "border", "reflection"})}),
      aligns_corners_(attributes.integer("align_corners", 0) != 0) {}

float GridSampler::inside(float position, int64_t size) const {
  if (padding_ == Padding::kZeros) return position;
  const auto last = static_cast<float>(size - 1);
  if (padding_ == Padding::kReflection && size > 1) {
    const float margin = aligns_corners_ ? 0 : 0.5F, span = last + 2 * margin;
    const float phase = std::fmod(std::abs(position + margin), 2 * span);
    position = std::min(phase, 2 * span - phase) - margin;
  }
  return std::clamp(position, 0.0F, last);
}

Taps GridSampler::taps(float coordinate, int64_t size) const {
  constexpr float kFarthest = 1e15F;
  constexpr double kCubicCoefficient = -0.75;
  if (std::isnan(coordinate)) return {{0, NAN}};
  const auto extent = static_cast<float>(size);
  float position =
      aligns_corners_ ? (coordinate + 1) / 2 * (extent - 1) : ((coordinate + 1) * extent - 1) / 2;
  position = std::fmin(std::fmax(position, -kFarthest), kFarthest);
  Taps taps;
  const auto add = [&](float at, double weight) {
    const auto index = static_cast<int64_t>(at);
    if (index >= 0 && index < size) taps.push_back({index, weight});
  };
  if (mode_ == Mode::kNearest) {
    add(inside(std::nearbyint(position), size), 1);
    return taps;
  }
  const float left = std::floor(position), fraction = position - left;
  if (mode_ == Mode::kLinear) {
    add(inside(left, size), 1 - fraction);
    add(inside(left + 1, size), fraction);
    return taps;
  }
  for (const float step : {-1.0F, 0.0F, 1.0F, 2.0F}) {
    add(inside(left + step, size), cubic_weight(std::abs(fraction - step), kCubicCoefficient));
  }
  return taps;
}

Region::Region(const Attributes& attributes, const Shape& x, const Shape& y,
               const std::array<float, 4>& box) {
  constexpr int64_t kMostSamples = 1 << 12;
  const bool half_pixel = attributes.integer("half_pixel") != 0;
  const auto scale = static_cast<float>(attributes.real("spatial_scale", 1));
  const int64_t ratio = attributes.integer("sampling_ratio", 0);
  const float shift = half_pixel ? 0.5F : 0;
  for (const size_t axis : {0, 1}) {
    const float start = box[1 - axis] * scale - shift, size = box[3 - axis] * scale - shift - start;
    const float bin = (half_pixel ? size : std::max(size, 1.0F)) / static_cast<float>(y[axis + 2]);
    const float samples = ratio > 0 ? static_cast<float>(ratio) : std::max(std::ceil(bin), 0.0F);
    require(samples <= kMostSamples, "a box is NaN, or needs more than {} samples across one bin",
            kMostSamples);
    axes_[axis] = {start, bin, static_cast<int64_t>(samples), x[axis + 2]};
  }
}

std::array<Tap, 2> Region::taps(size_t axis, int64_t bin, int64_t sample) const {
  const Axis& a = axes_[axis];
  float position = a.start + static_cast<float>(bin) * a.bin_size +
                   (static_cast<float>(sample) + 0.5F) * a.bin_size / static_cast<float>(a.samples);
  const bool is_inside = position >= -1 && position <= static_cast<float>(a.size);
  if (!is_inside) return {};
  position = std::max(position, 0.0F);
  const int64_t low = std::min(static_cast<int64_t>(position), a.size - 1);
  const float fraction = low == a.size - 1 ? 0 : position - static_cast<float>(low);
  return {{{low, 1 - fraction}, {std::min(low + 1, a.size - 1), fraction}}};
}

std::span<const Op> sampling_ops() {
  static const Op table[] = {
      {"GridSample", AxisRule::kOther, infer_grid_sample, evaluate_grid_sample},
      {"RoiAlign", AxisRule::kOther, infer_roi_align, evaluate_roi_align},
  };
  return table;
}

}  // namespace edgewise
