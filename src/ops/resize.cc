#include "ops/resize.h"

#include <cmath>
#include <cstring>

#include "ops/op.h"
#include "ops/sampling.h"

namespace edgewise {
namespace {

std::string_view one_of(const Attributes& attributes, std::string_view name,
                        std::initializer_list<std::string_view> choices) {
  const std::string_view value = attributes.text(name, *choices.begin());
  require(std::ranges::find(choices, value) != choices.end(), "{} '{}' is not supported", name,
          value);
  return value;
}

std::vector<TensorType> infer_resize(const Signature& s) {
  s.expect_inputs(1);
  [[maybe_unused]] const Resize valid(s.attributes);
  s.expect_rank(0, s.attributes.ints("shape").size());
  const TensorType result{s.inputs[0].dtype, s.attributes.dims("shape")};
  require(s.inputs[0].count() > 0 || result.count() == 0, "it cannot enlarge an empty tensor");
  return {result};
}

void evaluate_resize(const Evaluation& e) {
  const TensorRef &x = e.inputs[0], &y = e.outputs[0];
  const Resize resize(e.attributes);
  Dims at(y.rank(), 0);
  InlineVector<Taps, kMaxRank> taps(y.rank(), {});
  for (int64_t i = 0, n = y.count(); i < n; ++i, advance(at, y.shape)) {
    for (size_t axis = 0; axis < y.rank(); ++axis) {
      taps[axis] = resize.taps(axis, at[axis], x.shape[axis]);
    }
    if (!resize.is_nearest()) {
      y.set(i, interpolate(x, taps, 0));
      continue;
    }
    int64_t source = 0;
    for (size_t axis = 0; axis < y.rank(); ++axis)
      source = source * x.shape[axis] + taps[axis][0].index;
    std::memcpy(y.address(i), x.address(source), size_of(x.dtype));
  }
}

}  // namespace

Resize::Resize(const Attributes& attributes)
    : shape_(attributes.ints("shape")),
      scales_(attributes.floats("scales")),
      mode_(one_of(attributes, "mode", {"nearest", "linear", "cubic"})),
      transform_(one_of(attributes, "coordinate_transformation_mode",
                        {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                         "align_corners", "asymmetric", "tf_half_pixel_for_nn"})),
      rounding_(one_of(attributes, "nearest_mode",
                       {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
      cubic_a_(attributes.real("cubic_coeff_a", -0.75)),
      exclude_outside_(attributes.integer("exclude_outside", 0) != 0) {
  require(scales_.size() == shape_.size(), "it needs one scale for each dimension");
  for (const double scale : scales_) {
    require(scale >= 1e-12 && scale <= 1e12, "scale {} is out of range", scale);
  }
}

template <typename Real>
Real Resize::locate(size_t axis, int64_t output, int64_t input_size) const {
  constexpr Real kHalf = 0.5;
  const auto x = static_cast<Real>(output), scale = static_cast<Real>(scales_[axis]);
  const auto from = static_cast<Real>(input_size), to = static_cast<Real>(shape_[axis]);
  if (transform_ == "asymmetric") return x / scale;
  if (transform_ == "tf_half_pixel_for_nn") return (x + kHalf) / scale;
  if (transform_ == "align_corners") return to == 1 ? 0 : x * (from - 1) / (to - 1);
  if (transform_ == "pytorch_half_pixel" && to == 1) return 0;
  const Real shift = transform_ == "half_pixel_symmetric" ? (from - to / scale) / 2 : 0;
  return shift + (x + kHalf) / scale - kHalf;
}

// In single precision, as in the frameworks that models come from.
float Resize::coordinate(size_t axis, int64_t output, int64_t input_size) const {
  return locate<float>(axis, output, input_size);
}

double Resize::tied_coordinate(size_t axis, int64_t output, int64_t input_size) const {
  // A scale is a ratio of sizes, or else a float32 that was rounded from what its author meant.
  const double scale = scales_[axis], from = static_cast<double>(input_size);
  const bool is_ratio =
      scale != static_cast<float>(scale) || scale == static_cast<double>(shape_[axis]) / from;
  if (is_ratio) {
    const double position = locate<double>(axis, output, input_size);
    const double tie = std::round(2 * position) / 2;
    return std::abs(position - tie) <= 1e-14 * from ? tie : position;
  }
  const double position = coordinate(axis, output, input_size), tie = std::floor(position) + 0.5;
  return std::abs(position - tie) <= 1e-6 ? tie : position;
}

int64_t Resize::nearest(double coordinate) const {
  if (rounding_ == "floor") return std::llround(std::floor(coordinate));
  if (rounding_ == "ceil") return std::llround(std::ceil(coordinate));
  if (rounding_ == "round_prefer_ceil") return std::llround(std::floor(coordinate + 0.5));
  return std::llround(std::ceil(coordinate - 0.5));
}

double cubic_weight(double distance, double a) {
  const double d = distance;
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
}

Taps Resize::taps(size_t axis, int64_t output, int64_t input_size) const {
  if (scales_[axis] == 1 && shape_[axis] == input_size) return {{output, 1}};
  const auto clamped = [&](int64_t index) { return std::clamp<int64_t>(index, 0, input_size - 1); };
  if (is_nearest()) return {{clamped(nearest(tied_coordinate(axis, output, input_size))), 1}};

  const float position = coordinate(axis, output, input_size);
  const int64_t radius = mode_ == "cubic" ? 2 : 1;
  const int64_t left = std::llround(std::floor(position));
  Taps taps;
  double total = 0;
  for (int64_t index = left - radius + 1; index <= left + radius; ++index) {
    const double distance = std::abs(position - static_cast<double>(index));
    const double weight = radius == 2 ? cubic_weight(distance, cubic_a_) : 1 - distance;
    if (weight == 0 || (exclude_outside_ && index != clamped(index))) continue;
    taps.push_back({clamped(index), weight});
    total += weight;
  }
  if (taps.empty()) return {{clamped(left), 1}};
  for (Tap& tap : taps) tap.weight /= total;
  return taps;
}

std::span<const Op> resize_ops() {
  static const Op table[] = {{"Resize", AxisRule::kOther, infer_resize, evaluate_resize}};
  return table;
}

}  // namespace edgewise
