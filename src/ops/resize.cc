#include "ops/resize.h"

#include "ops/elements.h"

namespace edgewise {
namespace {

using ops::Resize;

template <typename Real>
Real locate(const Resize& op, size_t axis, int64_t output, int64_t input_size) {
  using enum Resize::Transform;
  constexpr Real kHalf = 0.5;
  const auto x = static_cast<Real>(output), scale = static_cast<Real>(op.scales[axis]);
  const auto from = static_cast<Real>(input_size), to = static_cast<Real>(op.shape[axis]);
  if (op.transform == kAsymmetric) return x / scale;
  if (op.transform == kTfHalfPixelForNn) return (x + kHalf) / scale;
  if (op.transform == kAlignCorners) return to == 1 ? 0 : x * (from - 1) / (to - 1);
  if (op.transform == kPytorchHalfPixel && to == 1) return 0;
  const Real shift = op.transform == kHalfPixelSymmetric ? (from - to / scale) / 2 : 0;
  return shift + (x + kHalf) / scale - kHalf;
}

/// The coordinate, with a tie that rounding would have broken either way made exact.
double tied_coordinate(const Resize& op, size_t axis, int64_t output, int64_t input_size) {
  // A scale is a ratio of sizes, or else a float32 that was rounded from what its author meant.
  const double scale = op.scales[axis], from = static_cast<double>(input_size);
  const bool is_ratio =
      scale != static_cast<float>(scale) || scale == static_cast<double>(op.shape[axis]) / from;
  if (is_ratio) {
    const double position = locate<double>(op, axis, output, input_size);
    const double tie = std::round(2 * position) / 2;
    return std::abs(position - tie) <= 1e-14 * from ? tie : position;
  }
  const double position = op.coordinate(axis, output, input_size), tie = std::floor(position) + 0.5;
  return std::abs(position - tie) <= 1e-6 ? tie : position;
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

// In single precision, as in the frameworks that models come from.
float Resize::coordinate(size_t axis, int64_t output, int64_t input_size) const {
  return locate<float>(*this, axis, output, input_size);
}

int64_t Resize::nearest(double coordinate) const {
  if (rounding == Rounding::kFloor) return std::llround(std::floor(coordinate));
  if (rounding == Rounding::kCeil) return std::llround(std::ceil(coordinate));
  if (rounding == Rounding::kPreferCeil) return std::llround(std::floor(coordinate + 0.5));
  return std::llround(std::ceil(coordinate - 0.5));
}

double cubic_weight(double distance, double a) {
  const double d = distance;
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
}

Taps Resize::taps(size_t axis, int64_t output, int64_t input_size) const {
  if (scales[axis] == 1 && shape[axis] == input_size) return {{output, 1}};
  const auto clamped = [&](int64_t index) { return std::clamp<int64_t>(index, 0, input_size - 1); };
  if (is_nearest())
    return {{clamped(nearest(tied_coordinate(*this, axis, output, input_size))), 1}};

  const float position = coordinate(axis, output, input_size);
  const int64_t radius = mode == Interpolation::kCubic ? 2 : 1;
  const int64_t left = std::llround(std::floor(position));
  Taps taps;
  double total = 0;
  for (int64_t index = left - radius + 1; index <= left + radius; ++index) {
    const double distance = std::abs(position - static_cast<double>(index));
    const double weight = radius == 2 ? cubic_weight(distance, cubic_a()) : 1 - distance;
    if (weight == 0 || (exclude_outside && index != clamped(index))) continue;
    taps.push_back({clamped(index), weight});
    total += weight;
  }
  if (taps.empty()) return {{clamped(left), 1}};
  for (Tap& tap : taps) tap.weight /= total;
  return taps;
}

double Resize::ratio(Size to, Size from) {
  const bool is_empty = to.typical() == 0 || from.typical() == 0;
  return is_empty ? 1 : static_cast<double>(to.typical()) / static_cast<double>(from.typical());
}

void Resize::fields(Fields f) {
  f("shape", shape), f("scales", scales), f.optional("cubic_coeff_a", stated_cubic_a);
  f.optional("exclude_outside", exclude_outside), f.optional("ratios_to", ratios_to);
  for (size_t axis = 0; f.size_change() != nullptr && axis < ratios_to.size(); ++axis) {
    scales.at(axis) = ratio(shape[axis], ratios_to[axis]);
  }
  f.choice("mode", mode, {"nearest", "linear", "cubic"});
  f.choice("coordinate_transformation_mode", transform,
           {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
            "asymmetric", "tf_half_pixel_for_nn"});
  f.choice("nearest_mode", rounding, {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
}

TensorTypes Resize::infer(const Signature& s) const {
  const TensorType& x = s.only_input(shape.size());
  require(scales.size() == shape.size(), "it needs one scale for each dimension");
  for (const double scale : scales) {
    require(scale >= 1e-12 && scale <= 1e12, "scale {} is out of range", scale);
  }
  require(ratios_to.empty() || agree(ratios_to, x.shape), "its scales are for another input");
  const TensorType result{x.dtype, shape};
  require(x.count() != 0 || result.count() == 0, "it cannot enlarge an empty tensor");
  return {result};
}

void Resize::evaluate(const Evaluation& e) const {
  const TensorRef &x = e.inputs[0], &y = e.outputs[0];
  Dims at(y.rank(), 0);
  InlineVector<Taps, kMaxRank> all_taps(y.rank(), {});
  for (int64_t i = 0, n = y.count(); i < n; ++i, advance(at, y.shape)) {
    for (size_t axis = 0; axis < y.rank(); ++axis) {
      all_taps[axis] = taps(axis, at[axis], x.shape[axis]);
    }
    if (!is_nearest()) {
      y.set(i, interpolate(x, all_taps, 0));
      continue;
    }
    int64_t source = 0;
    for (size_t axis = 0; axis < y.rank(); ++axis)
      source = source * x.shape[axis] + all_taps[axis][0].index;
    copy_elements(y, i, x, source, 1);
  }
}

Regions Resize::regions(Types inputs) const {
  Region x = same_axes(shape.size());
  for (size_t axis = 0; axis < x.size(); ++axis) {
    for (int64_t i = 0; i < shape[axis] && x[axis].is_pointwise(); ++i) {
      for (const Tap& tap : taps(axis, i, inputs[0].shape[axis])) {
        if (tap.index != i && tap.weight != 0) x[axis] = {};
      }
    }
  }
  return {x};
}

}  // namespace edgewise
