#include "ops/sampling.h"

#include "base/interrupt.h"
#include "ops/elements.h"

namespace edgewise::ops {
namespace {

/// Brings a position into the image, unless that is padded with zeros.
float inside(const GridSample& op, float position, int64_t size) {
  if (op.padding == GridSample::Padding::kZeros) return position;
  const auto last = static_cast<float>(size - 1);
  if (op.padding == GridSample::Padding::kReflection && size > 1) {
    const float margin = op.align_corners ? 0 : 0.5F, span = last + 2 * margin;
    const float phase = std::fmod(std::abs(position + margin), 2 * span);
    position = std::min(phase, 2 * span - phase) - margin;
  }
  return std::clamp(position, 0.0F, last);
}

/// In "max" mode, ONNX takes the largest of the weighted taps, not of their sums.
double pool_bin(const TensorRef& x, int64_t plane, const Roi& roi, int64_t row, int64_t column,
                bool maximum) {
  const int64_t samples = roi.samples(0) * roi.samples(1);
  double result = maximum && samples > 0 ? -HUGE_VAL : 0;
  for (int64_t i = 0; i < samples; ++i) {
    for (const Tap& down : roi.taps(0, row, i / roi.samples(1))) {
      for (const Tap& across : roi.taps(1, column, i % roi.samples(1))) {
        const double term = down.weight * across.weight *
                            x.get((plane * x.shape[2] + down.index) * x.shape[3] + across.index);
        result = maximum ? std::max(result, term) : result + term / static_cast<double>(samples);
      }
    }
  }
  return result;
}

}  // namespace

void GridSample::fields(Fields f) {
  f.choice("mode", mode, {"nearest", "linear", "cubic"});
  f.choice("padding_mode", padding, {"zeros", "border", "reflection"});
  f("align_corners", align_corners);
}

void RoiAlign::fields(Fields f) {
  f.choice("mode", mode, {"avg", "max"});
  f("output_height", output_height), f("output_width", output_width), f("half_pixel", half_pixel);
  f("sampling_ratio", sampling_ratio), f("spatial_scale", spatial_scale);
}

TensorTypes GridSample::infer(const Signature& s) const {
  s.expect_inputs(2);
  const TensorType &x = s.inputs[0], &grid = s.inputs[1];
  require(x.rank() > 2 && element_count(x.shape.from(2)) > 0, "the input has no pixels");
  s.expect_rank(1, x.rank());
  if (!is_float(grid.dtype) || !agree(grid.shape[0], x.shape[0]) ||
      grid.shape.back() != std::ssize(x.shape) - 2) {
    fail("the grid is {}, which does not fit {}", to_string(grid), to_string(x));
  }
  Shape shape(x.shape.before(2));
  shape.append(grid.shape.from(1).first(x.rank() - 2));
  return {{x.dtype, shape}};
}

void GridSample::evaluate(const Evaluation& e) const {
  const TensorRef &x = e.inputs[0], &grid = e.inputs[1], &y = e.outputs[0];
  const int64_t rank = grid.shape.back(), pixels = element_count(y.shape.from(2));
  InlineVector<Taps, kMaxRank> all_taps(rank, {});
  for (int64_t i = 0; i < y.shape[0] * pixels; ++i) {
    stop_if_interrupted(i);
    // The grid lists the innermost axis first.
    for (int64_t axis = 0; axis < rank; ++axis) {
      const auto coordinate = static_cast<float>(grid.get((i + 1) * rank - 1 - axis));
      all_taps[axis] = taps(coordinate, x.shape[axis + 2]);
    }
    const bool outside = std::ranges::any_of(all_taps, &Taps::empty);
    for (int64_t channel = 0; channel < x.shape[1]; ++channel) {
      const int64_t plane = i / pixels * x.shape[1] + channel;
      y.set(plane * pixels + i % pixels, outside ? 0 : interpolate(x, all_taps, plane));
    }
  }
}

TensorTypes RoiAlign::infer(const Signature& s) const {
  s.expect_inputs(3);
  s.expect_rank(0, 4);
  s.expect_rank(2, 1);
  const TensorType& x = s.inputs[0];
  const Size count = s.inputs[2].shape[0];
  s.expect_type(1, {x.dtype, {count, 4}});
  s.expect_type(2, {DType::kInt64, {count}});
  require(element_count(x.shape.from(2)) > 0, "the input has no pixels");
  return {{x.dtype, {count, x.shape[1], output_height, output_width}}};
}

void RoiAlign::evaluate(const Evaluation& e) const {
  const TensorRef &x = e.inputs[0], &y = e.outputs[0];
  const bool maximum = mode == Mode::kMax;
  const int64_t width = y.shape[3], bins = y.shape[2] * width;
  for (int64_t i = 0; i < y.shape[0]; ++i) {
    const auto side = [&](int64_t j) { return static_cast<float>(e.inputs[1].get(4 * i + j)); };
    const Roi roi(*this, x.shape, {side(0), side(1), side(2), side(3)});
    const int64_t item = checked_index(e.inputs[2].get_int(i), x.shape[0]);
    for (int64_t channel = 0; channel < x.shape[1]; ++channel) {
      stop_if_interrupted(channel);
      for (int64_t bin = 0; bin < bins; ++bin) {
        y.set((i * x.shape[1] + channel) * bins + bin,
              pool_bin(x, item * x.shape[1] + channel, roi, bin / width, bin % width, maximum));
      }
    }
  }
}

Taps GridSample::taps(float coordinate, int64_t size) const {
  constexpr float kFarthest = 1e15F;
  constexpr double kCubicCoefficient = -0.75;
  if (std::isnan(coordinate)) return {{0, NAN}};
  const auto extent = static_cast<float>(size);
  float position =
      align_corners ? (coordinate + 1) / 2 * (extent - 1) : ((coordinate + 1) * extent - 1) / 2;
  position = std::fmin(std::fmax(position, -kFarthest), kFarthest);
  Taps taps;
  const auto add = [&](float at, double weight) {
    const auto index = static_cast<int64_t>(at);
    if (index >= 0 && index < size) taps.push_back({index, weight});
  };
  if (mode == Interpolation::kNearest) {
    add(inside(*this, std::nearbyint(position), size), 1);
    return taps;
  }
  const float left = std::floor(position), fraction = position - left;
  if (mode == Interpolation::kLinear) {
    add(inside(*this, left, size), 1 - fraction);
    add(inside(*this, left + 1, size), fraction);
    return taps;
  }
  for (const float step : {-1.0F, 0.0F, 1.0F, 2.0F}) {
    add(inside(*this, left + step, size),
        cubic_weight(std::abs(fraction - step), kCubicCoefficient));
  }
  return taps;
}

Roi::Roi(const RoiAlign& op, const Shape& x, const std::array<float, 4>& box) {
  constexpr int64_t kMostSamples = 1 << 12;
  const float scale = op.spatial_scale;
  const float shift = op.half_pixel ? 0.5F : 0;
  for (const size_t axis : {0, 1}) {
    const float start = box[1 - axis] * scale - shift, size = box[3 - axis] * scale - shift - start;
    const float bin = (op.half_pixel ? size : std::max(size, 1.0F)) /
                      static_cast<float>(axis == 0 ? op.output_height : op.output_width);
    const float samples = op.sampling_ratio > 0 ? static_cast<float>(op.sampling_ratio)
                                                : std::max(std::ceil(bin), 0.0F);
    require(samples <= kMostSamples, "a box is NaN, or needs more than {} samples across one bin",
            kMostSamples);
    axes_[axis] = {start, bin, static_cast<int64_t>(samples), x[axis + 2]};
  }
}

std::array<Tap, 2> Roi::taps(size_t axis, int64_t bin, int64_t sample) const {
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

}  // namespace edgewise::ops
