// Resize and Upsample.
#include <cmath>

#include "frontend/spelling.h"
#include "ops/resize.h"

namespace edgewise::onnx {
namespace {

/// The output shape of a Resize, and the scale of each axis.
struct Scaling {
  Scaling(const Site& s, const Dims& axes) : axes(axes), shape(s.shape(0)), scales(s.rank(0), 1) {}

  void by_factors(const Floats& factors) {
    require(factors.size() == axes.size(), "it needs one scale for each axis");
    for (size_t i = 0; i < axes.size(); ++i) {
      const float size = static_cast<float>(shape[axes[i]]) * static_cast<float>(factors[i]);
      require(size >= 0 && size <= kMaxElements, "scale {} is out of range", factors[i]);
      shape[axes[i]] = static_cast<int64_t>(size);
      scales[axes[i]] = factors[i];
    }
  }

  void to_sizes(const Ints& sizes, std::string_view policy) {
    require(sizes.size() == axes.size(), "it needs one size for each axis");
    require(element_count(sizes) > 0 && element_count(shape) > 0, "a size is 0");
    Floats factors;
    for (size_t i = 0; i < axes.size(); ++i) {
      factors.push_back(static_cast<double>(sizes[i]) / static_cast<double>(shape[axes[i]]));
    }
    if (policy == "not_larger") std::ranges::fill(factors, std::ranges::min(factors));
    if (policy == "not_smaller") std::ranges::fill(factors, std::ranges::max(factors));
    for (size_t i = 0; i < axes.size(); ++i) {
      // A half rounds up, even if the rounded factor falls short of it.
      shape[axes[i]] = std::llround(factors[i] * static_cast<double>(shape[axes[i]]) * (1 + 1e-14));
      scales[axes[i]] = factors[i];
    }
  }

  bool shrinks() const {
    return std::ranges::any_of(scales, [](double scale) { return scale < 1; });
  }

  Dims axes;
  Shape shape;
  Floats scales;
};

Attributes primitive_attributes(const Scaling& scaling, Attributes attributes) {
  if (attributes.text("mode", "") == "bilinear") attributes.set("mode", "linear");
  attributes.set("shape", to_ints(scaling.shape));
  attributes.set("scales", scaling.scales);
  return attributes;
}

bool interpolates(const Site& s) { return s.attributes().text("mode", "nearest") != "nearest"; }

/// The input, as a float if it is to be interpolated.
ValueId resizable_input(const Site& s) {
  if (is_float(s.dtype(0)) || !interpolates(s)) return s.input(0);
  return s.b.cast(s.input(0), size_of(s.dtype(0)) <= 2 ? DType::kFloat32 : DType::kFloat64);
}

/// `y` in the type of the input. Integers are rounded, and saturate where a cubic overshoots.
Outputs in_input_type(const Site& s, ValueId y) {
  const DType dtype = s.dtype(0);
  if (s.b.dtype(y) == dtype) return {y};
  const double count =
      dtype == DType::kBool ? 2 : std::ldexp(1, 8 * static_cast<int>(size_of(dtype)));
  const double lowest = name_of(dtype).starts_with("int") ? -count / 2 : 0;
  y = s.b.activate(s.b.activate(y, {Op::kClip, lowest, lowest + count - 1}), {Op::kRound});
  return {s.b.cast(y, dtype)};
}

/// Upsample, and Resize before opset 11.
Outputs lower_upsample(const Site& s) {
  Scaling scaling(s, all_axes(s.rank(0)));
  scaling.by_factors(s.has(1) ? s.known(1).floats() : s.attributes().floats("scales"));
  const auto resize = [&](ValueId x, const Scaling& by) {
    Attributes attributes = s.attributes();
    attributes.set("coordinate_transformation_mode", "asymmetric");
    attributes.set("nearest_mode", by.shrinks() ? "ceil" : "floor");
    return s.b.add(read_fields<ops::Resize>(primitive_attributes(by, attributes)), {x});
  };
  if (interpolates(s) || !scaling.shrinks() || std::ranges::max(scaling.scales) <= 1) {
    return in_input_type(s, resize(resizable_input(s), scaling));
  }
  // The nearest pixel is the next one on an axis that shrinks, and the last on one that grows.
  Scaling shrinking = scaling, growing = scaling;
  for (size_t axis = 0; axis < s.rank(0); ++axis) {
    const bool shrinks = scaling.scales[axis] < 1;
    (shrinks ? growing : shrinking).scales[axis] = 1;
    if (!shrinks) shrinking.shape[axis] = s.shape(0)[axis];
  }
  return {resize(resize(s.input(0), shrinking), growing)};
}

bool crops(const Site& s) {
  return s.attributes().text("coordinate_transformation_mode", "") == "tf_crop_and_resize";
}

/// Antialiasing and cropping, which the primitive lacks. Along each axis in turn, the pixels that
/// an output reads are gathered, weighed and summed. It reads no others, so a NaN does not spread.
class GatheredResize {
 public:
  GatheredResize(const Site& s, const Scaling& scaling)
      : s_(s), scaling_(scaling), attributes_(primitive_attributes(scaling, s.attributes())) {
    if (!crops(s)) return;
    region_ = s.known(1).floats();
    require(region_.size() == 2 * scaling.axes.size() &&
                std::ranges::all_of(region_, [](double side) { return std::abs(side) < 1e6; }),
            "roi needs a finite start and end for each axis");
    attributes_.set("coordinate_transformation_mode", "asymmetric");
  }

  ValueId lower(ValueId x) const {
    Builder& b = s_.b;
    const auto resize = read_fields<ops::Resize>(attributes_);
    if (element_count(scaling_.shape) == 0) return b.constant(Tensor({b.dtype(x), scaling_.shape}));
    std::vector<ValueId> masks;
    for (size_t i = 0; i < scaling_.axes.size(); ++i) {
      const int64_t axis = scaling_.axes[i], from = s_.shape(0)[axis], to = scaling_.shape[axis];
      const bool whole = region_.empty() || (start(i) == 0 && end(i) == 1);
      if (whole && from == to && scaling_.scales[axis] == 1) continue;
      require(from <= kLongestAxis, "it cannot resample an axis of more than {}", kLongestAxis);
      const Tensor inside = new_table({DType::kBool, {to}});
      const auto last = static_cast<float>(from - 1);
      const auto taps_of = [&](int64_t output) {
        if (region_.empty()) return taps(resize, axis, resize.coordinate(axis, output, from));
        const float at = cropped(i, output);
        inside.data<bool>()[output] = at >= 0 && at <= last;
        return taps(resize, axis, std::clamp(at, 0.0F, last));
      };
      x = resample(x, axis, taps_of);
      if (!region_.empty() && std::ranges::count(inside.ints(), 0) > 0) {
        masks.push_back(along(b, b.constant(inside), axis, s_.rank(0)));
      }
    }
    for (const ValueId mask : masks) {
      x = where_else(b, mask, x, attributes_.real("extrapolation_value", 0));
    }
    return x;
  }

 private:
  static constexpr int64_t kLongestAxis = 1 << 26;

  float start(size_t i) const { return static_cast<float>(region_[i]); }
  float end(size_t i) const { return static_cast<float>(region_[scaling_.axes.size() + i]); }

  float cropped(size_t i, int64_t output) const {
    const int64_t axis = scaling_.axes[i];
    const auto from = static_cast<float>(s_.shape(0)[axis] - 1);
    const auto to = static_cast<float>(scaling_.shape[axis] - 1);
    if (to == 0) return (start(i) + end(i)) / 2 * from;
    return start(i) * from + static_cast<float>(output) * (end(i) - start(i)) * from / to;
  }

  /// What the output at `position` reads. No weight is zero.
  std::vector<Tap> taps(const ops::Resize& resize, size_t axis, float position) const {
    const auto clamped = [&](int64_t index) {
      return std::clamp<int64_t>(index, 0, s_.shape(0)[axis] - 1);
    };
    if (resize.is_nearest()) return {{clamped(resize.nearest(position)), 1}};
    const double a = attributes_.real("cubic_coeff_a", -0.75);
    const bool cubic = attributes_.text("mode") == "cubic", excludes = s_.flag("exclude_outside");
    const double narrowing = s_.flag("antialias") ? std::min(scaling_.scales[axis], 1.0) : 1;
    const double reach = (cubic ? 2 : 1) / narrowing;
    std::vector<Tap> taps;
    double total = 0;
    for (int64_t index = std::llround(std::floor(position - reach)) + 1;
         static_cast<double>(index) < position + reach; ++index) {
      const double distance = std::abs(static_cast<double>(index) - position) * narrowing;
      const double weight = cubic ? cubic_weight(distance, a) : 1 - distance;
      if (std::abs(weight) < 1e-12 || (excludes && index != clamped(index))) continue;
      if (taps.empty() || taps.back().index != clamped(index)) taps.push_back({clamped(index), 0});
      taps.back().weight += weight;
      total += weight;
    }
    if (taps.empty()) return {{clamped(std::llround(position)), 1}};
    for (Tap& tap : taps) tap.weight /= total;
    return taps;
  }

  ValueId resample(ValueId x, size_t axis,
                   const std::function<std::vector<Tap>(int64_t)>& taps_of) const {
    Builder& b = s_.b;
    const int64_t to = scaling_.shape[axis];
    int64_t count = 1;
    for (int64_t output = 0; output < to; ++output) {
      count = std::max(count, std::ssize(taps_of(output)));
    }
    const Tensor indices = new_table({DType::kInt64, {count, to}});
    const Tensor weights = new_table({DType::kFloat64, {count, to, 1}});
    for (int64_t output = 0; output < to; ++output) {
      // An output with fewer taps than the others repeats them, since 0 times infinity is NaN.
      const std::vector<Tap> own = taps_of(output);
      for (int64_t i = 0, n = std::ssize(own); i < count; ++i) {
        const int64_t repeats = ceil_div(count - i % n, n);
        indices.data<int64_t>()[i * to + output] = own[i % n].index;
        weights.data<double>()[i * to + output] = own[i % n].weight / static_cast<double>(repeats);
      }
    }

    // With the axis outermost, each index moves a whole row.
    Dims order = all_axes(s_.rank(0));
    std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
    Shape shape = permuted(b.shape(x), order);
    const int64_t rest = element_count(shape.from(1));
    ValueId y = spell(b, "Gather",
                      {b.reshape(b.transpose(x, order), {shape[0], rest}), b.constant(indices)});
    if (count > 1) {
      const ValueId factors = b.cast(b.constant(weights), b.dtype(x));
      y = reduce(b, Op::kReduceSum, b.elementwise(Op::kMul, {y, factors}), {0});
    }
    shape[0] = to;
    return b.transpose(b.reshape(y, shape), inverse_permutation(order));
  }

  const Site& s_;
  const Scaling& scaling_;
  Attributes attributes_;
  Floats region_;  ///< Empty unless it crops.
};

Outputs lower_resize(const Site& s) {
  if (s.opset < 11) return lower_upsample(s);
  Scaling scaling(s, checked_axes(s.attributes().dims("axes", all_axes(s.rank(0))), s.rank(0)));
  const auto is_given = [&](size_t i) { return s.has(i) && element_count(s.shape(i)) > 0; };
  const std::string_view policy =
      s.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (is_given(3)) {
    if (is_given(2)) s.refuse_input(2, "beside sizes");
    scaling.to_sizes(s.known(3).ints(), policy);
  } else {
    scaling.by_factors(s.known(2).floats());
  }
  const ValueId x = resizable_input(s);
  const bool smooths = s.flag("antialias") && scaling.shrinks() && interpolates(s);
  if (smooths || crops(s)) return in_input_type(s, GatheredResize(s, scaling).lower(x));
  return in_input_type(
      s, s.b.add(read_fields<ops::Resize>(primitive_attributes(scaling, s.attributes())), {x}));
}

}  // namespace

std::span<const Lowering> resize_lowerings() {
  static const Lowering table[] = {{"Resize", lower_resize}, {"Upsample", lower_upsample}};
  return table;
}

}  // namespace edgewise::onnx
