// Operators that sample an image between its pixels.

#include <bit>

#include "frontend/common.h"
#include "ops/sampling.h"

namespace edgewise::onnx {
namespace {

bool crops(const Context& c) {
  return c.attributes().text("coordinate_transformation_mode", "") == "tf_crop_and_resize";
}

/// The primitive for the node, with the input's shape and scales of 1.
ops::Resize read_resize(const Context& c) {
  Attributes attributes = c.attributes();
  if (attributes.text("mode", "") == "bilinear") attributes.set("mode", "linear");
  if (crops(c)) attributes.set("coordinate_transformation_mode", "asymmetric");
  auto resize = read_fields<ops::Resize>(attributes);
  resize.shape = c.shape(0);
  resize.scales.assign(c.rank(0), 1);
  return resize;
}

/// The product in float32, rounded down.
Size scaled(Size size, float factor) {
  constexpr int64_t kUnit = 256, kExactFloats = 1 << 24;
  const float units = factor * kUnit;
  if (size.is_open() && units > 0 && units < kExactFloats && units == std::floor(units)) {
    // With few enough digits, the product is not rounded.
    const auto whole = static_cast<int64_t>(units);
    const int64_t digits = whole >> std::countr_zero(static_cast<uint64_t>(whole));
    if (size * digits <= kExactFloats) return size * whole / kUnit;
  }
  if (size.is_open() && factor > 1.0F / kExactFloats && factor < 1) {
    // One over a whole number, rounded up, errs too little to reach the next quotient.
    const int64_t divisor = std::llround(1 / factor);
    const double exact = 1 / static_cast<double>(divisor);
    if (factor == static_cast<float>(exact) && factor >= exact && size <= kExactFloats / 4) {
      return size / divisor;
    }
  }
  const float product = static_cast<float>(size) * factor;
  require(product >= 0 && product <= kMaxElements, "scale {} is out of range", factor);
  return static_cast<int64_t>(product);
}

void scale_by(ops::Resize& resize, const Dims& axes, const Floats& factors) {
  require(factors.size() == axes.size(), "it needs one scale for each axis");
  for (size_t i = 0; i < axes.size(); ++i) {
    resize.shape[axes[i]] = scaled(resize.shape[axes[i]], static_cast<float>(factors[i]));
    resize.scales[axes[i]] = factors[i];
  }
}

void scale_to(ops::Resize& resize, const Dims& axes, const Sizes& sizes, std::string_view policy) {
  Shape& shape = resize.shape;
  require(sizes.size() == axes.size(), "it needs one size for each axis");
  for (size_t i = 0; i < axes.size(); ++i) {
    // An axis that is empty may stay so.
    require(sizes[i] == shape[axes[i]] || (sizes[i] > 0 && shape[axes[i]] > 0), "a size is 0");
  }
  if (policy == "stretch" && (is_open(sizes) || is_open(shape))) {
    const Shape from = shape;
    for (size_t i = 0; i < axes.size(); ++i) {
      const Size before = std::exchange(shape[axes[i]], sizes[i]);
      resize.scales[axes[i]] = ops::Resize::ratio(sizes[i], before);
      const std::optional<Size> factor = exact_quotient(sizes[i], before);
      if (!factor || factor->is_open()) resize.ratios_to = from;
    }
    return;
  }
  Floats factors;
  for (size_t i = 0; i < axes.size(); ++i) {
    factors.push_back(ops::Resize::ratio(int64_t{sizes[i]}, int64_t{shape[axes[i]]}));
  }
  if (policy == "not_larger") std::ranges::fill(factors, std::ranges::min(factors));
  if (policy == "not_smaller") std::ranges::fill(factors, std::ranges::max(factors));
  for (size_t i = 0; i < axes.size(); ++i) {
    // A half rounds up, even if the rounded factor falls short of it.
    shape[axes[i]] = std::llround(factors[i] * static_cast<double>(shape[axes[i]]) * (1 + 1e-14));
    resize.scales[axes[i]] = factors[i];
  }
}

bool shrinks(const ops::Resize& resize) {
  return std::ranges::any_of(resize.scales, [](double scale) { return scale < 1; });
}

/// The input, as a float if it is to be interpolated.
ValueId resizable_input(const Context& c, const ops::Resize& resize) {
  if (is_float(c.dtype(0)) || resize.is_nearest()) return c.input(0);
  return c.b.cast(c.input(0), size_of(c.dtype(0)) <= 2 ? DType::kFloat32 : DType::kFloat64);
}

/// `y` in the type of the input. Integers are rounded, and saturate where a cubic overshoots.
ValueId in_input_type(const Context& c, ValueId y) {
  const DType dtype = c.dtype(0);
  if (c.b.dtype(y) == dtype) return y;
  const double count =
      dtype == DType::kBool ? 2 : std::ldexp(1, 8 * static_cast<int>(size_of(dtype)));
  const double lowest = name_of(dtype).starts_with("int") ? -count / 2 : 0;
  y = c.b.activate(c.b.activate(y, {Op::kClip, lowest, lowest + count - 1}), {Op::kRound});
  return c.b.cast(y, dtype);
}

/// Upsample, and Resize before opset 11.
ValueId lower_upsample(const Context& c) {
  using Rounding = ops::Resize::Rounding;
  ops::Resize resize = read_resize(c);
  resize.transform = ops::Resize::Transform::kAsymmetric;
  scale_by(resize, all_axes(c.rank(0)),
           c.has(1) ? c.known(1).floats() : c.attributes().floats("scales"));
  resize.rounding = shrinks(resize) ? Rounding::kCeil : Rounding::kFloor;
  if (!resize.is_nearest() || !shrinks(resize) || std::ranges::max(resize.scales) <= 1) {
    return in_input_type(c, c.b.add(resize, {resizable_input(c, resize)}));
  }
  // The nearest pixel is the next one on an axis that shrinks, and the last on one that grows.
  ops::Resize shrinking = resize, growing = resize;
  growing.rounding = Rounding::kFloor;
  for (size_t axis = 0; axis < c.rank(0); ++axis) {
    (resize.scales[axis] < 1 ? growing : shrinking).scales[axis] = 1;
    if (resize.scales[axis] >= 1) shrinking.shape[axis] = c.shape(0)[axis];
  }
  return c.b.add(growing, {c.b.add(shrinking, {c.input(0)})});
}

/// What the output at `position` along `axis` reads. No weight is zero.
std::vector<Tap> taps_at(const Context& c, const ops::Resize& resize, size_t axis, float position) {
  const int64_t last = c.shape(0)[axis] - 1;
  const auto clamped = [&](int64_t index) { return std::clamp<int64_t>(index, 0, last); };
  if (resize.is_nearest()) return {{clamped(resize.nearest(position)), 1}};
  const bool cubic = resize.mode == Interpolation::kCubic;
  const double narrowing = c.flag("antialias") ? std::min(resize.scales[axis], 1.0) : 1;
  const double reach = (cubic ? 2 : 1) / narrowing;
  std::vector<Tap> taps;
  double total = 0;
  for (int64_t index = std::llround(std::floor(position - reach)) + 1;
       static_cast<double>(index) < position + reach; ++index) {
    const double distance = std::abs(static_cast<double>(index) - position) * narrowing;
    const double weight = cubic ? cubic_weight(distance, resize.cubic_a()) : 1 - distance;
    if (std::abs(weight) < 1e-12 || (resize.exclude_outside && index != clamped(index))) continue;
    if (taps.empty() || taps.back().index != clamped(index)) taps.push_back({clamped(index), 0});
    taps.back().weight += weight;
    total += weight;
  }
  if (taps.empty()) return {{clamped(std::llround(position)), 1}};
  for (Tap& tap : taps) tap.weight /= total;
  return taps;
}

/// Gives `axis` the size `to`: the pixels that an output reads are gathered, weighed and summed. It
/// reads no others, so a NaN does not spread.
ValueId resample(Builder& b, ValueId x, size_t axis, int64_t to,
                 const std::function<std::vector<Tap>(int64_t)>& taps_of) {
  int64_t count = 1;
  for (int64_t i = 0; i < to; ++i) count = std::max<int64_t>(count, std::ssize(taps_of(i)));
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
  Dims order = all_axes(b.type(x).rank());
  std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  Shape shape = permuted(b.shape(x), order);
  const int64_t rest = element_count(shape.from(1));
  ValueId y = gather(b, b.reshape(b.transpose(x, order), {shape[0], rest}), b.constant(indices));
  if (count > 1) {
    const ValueId factors = b.cast(b.constant(weights), b.dtype(x));
    y = reduce(b, Op::kReduceSum, b.elementwise(Op::kMul, {y, factors}), {0});
  }
  shape[0] = to;
  return b.transpose(b.reshape(y, shape), inverse_permutation(order));
}

/// Antialiasing and cropping, which the primitive lacks, along each axis in turn.
ValueId resample_axes(const Context& c, ValueId x, const ops::Resize& resize, const Dims& axes) {
  constexpr int64_t kLongestAxis = 1 << 26;
  const Floats roi = crops(c) ? c.known(1).floats() : Floats();
  const auto is_modest = [](double side) { return std::abs(side) < 1e6; };
  require(!crops(c) || (roi.size() == 2 * axes.size() && std::ranges::all_of(roi, is_modest)),
          "roi needs a finite start and end for each axis");
  if (element_count(resize.shape) == 0) return c.b.filled({c.b.dtype(x), resize.shape}, 0);
  std::vector<ValueId> masks;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = axes[i], from = c.shape(0)[axis], to = resize.shape[axis];
    const auto start = static_cast<float>(roi.empty() ? 0 : roi[i]);
    const auto end = static_cast<float>(roi.empty() ? 1 : roi[axes.size() + i]);
    if (start == 0 && end == 1 && from == to && resize.scales[axis] == 1) continue;
    require<UnsupportedError>(from <= kLongestAxis, "it cannot resample an axis of more than {}",
                              kLongestAxis);
    const Tensor inside = new_table({DType::kBool, {to}});
    const auto last = static_cast<float>(from - 1), steps = static_cast<float>(to - 1);
    x = resample(c.b, x, axis, to, [&](int64_t output) {
      if (roi.empty()) return taps_at(c, resize, axis, resize.coordinate(axis, output, from));
      const float at =
          to == 1 ? (start + end) / 2 * last
                  : start * last + static_cast<float>(output) * (end - start) * last / steps;
      inside.data<bool>()[output] = at >= 0 && at <= last;
      return taps_at(c, resize, axis, std::clamp(at, 0.0F, last));
    });
    if (!roi.empty() && std::ranges::count(inside.ints(), 0) > 0) {
      masks.push_back(along(c.b, c.b.constant(inside), axis, c.rank(0)));
    }
  }
  for (const ValueId mask : masks) x = where_else(c.b, mask, x, c.real("extrapolation_value", 0));
  return x;
}

ValueId lower_resize(const Context& c) {
  ops::Resize resize = read_resize(c);
  const Dims axes = checked_axes(c.attributes().dims("axes", all_axes(c.rank(0))), c.rank(0));
  const std::string_view policy =
      c.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (c.has_elements(3)) {
    if (c.has_elements(2)) c.refuse_input(2, "beside sizes");
    scale_to(resize, axes, c.sizes(3), policy);
  } else {
    scale_by(resize, axes, c.known(2).floats());
  }
  const ValueId x = resizable_input(c, resize);
  // Tables of taps are made for one size.
  if (c.flag("antialias") || crops(c)) fix(resize.ratios_to), fix(resize.shape);
  const bool smooths = c.flag("antialias") && shrinks(resize) && !resize.is_nearest();
  if (smooths || crops(c)) return in_input_type(c, resample_axes(c, x, resize, axes));
  return in_input_type(c, c.b.add(resize, {x}));
}

ValueId lower_grid_sample(const Context& c) {
  // Before opset 20, the modes were "bilinear" and "bicubic".
  std::string_view mode = c.attributes().text("mode", "linear");
  if (mode.starts_with("bi")) mode.remove_prefix(2);
  Attributes attributes = c.attributes();
  attributes.set("mode", std::string(mode));
  return c.b.add(read_fields<ops::GridSample>(attributes), c.all_inputs());
}

ValueId lower_affine_grid(const Context& c) {
  const Shape image(c.known(1).ints());
  require(image.size() == 4 || image.size() == 5, "the size needs 4 or 5 numbers");
  const Shape sizes(image.from(2));
  const int64_t rank = std::ssize(sizes), pixels = element_count(sizes);
  c.expect_shape(0, {image[0], rank, rank + 1});

  // Each pixel's coordinates, innermost first, and a 1.
  const int64_t aligned = c.flag("align_corners") ? 1 : 0;
  const Dims strides = row_major_strides(sizes);
  const ValueId points = tabulate(c.b, {c.dtype(0), {pixels, rank + 1}}, [&](int64_t i) {
    const int64_t axis = rank - 1 - i % (rank + 1);
    if (axis < 0) return 1.0;
    const int64_t at = i / (rank + 1) / strides[axis] % sizes[axis];
    const auto span = static_cast<double>(std::max<int64_t>(sizes[axis] - aligned, 1));
    return static_cast<double>(2 * at + 1 - aligned) / span - 1;
  });
  Shape shape = sizes;
  shape.insert(0, image[0]);
  shape.push_back(rank);
  const ValueId transforms = c.b.transpose(c.input(0), {0, 2, 1});
  return c.b.reshape(matmul(c.b, points, transforms), shape);
}

ValueId lower_roi_align(const Context& c) {
  constexpr std::string_view kMode = "coordinate_transformation_mode";
  auto align = read_fields<ops::RoiAlign>(c.attributes());
  align.half_pixel = c.choice(kMode, {"half_pixel", "output_half_pixel"}) == "half_pixel" &&
                     (c.opset >= 16 || c.attributes().has(kMode));
  return c.b.add(align, c.all_inputs());
}

}  // namespace

Lowerings resize_lowerings() {
  return {
      {"AffineGrid", lower_affine_grid, 2, "align_corners"},
      {"GridSample", lower_grid_sample, 2, "align_corners mode padding_mode"},
      {"Resize", lower_upsample, 2, "mode"},
      {"Resize", lower_resize, 4,
       "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
       "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
       11},
      {"RoiAlign", lower_roi_align, 3,
       "coordinate_transformation_mode mode output_height output_width sampling_ratio "
       "spatial_scale"},
      {"Upsample", lower_upsample, 1, "mode scales"},
      {"Upsample", lower_upsample, 2, "mode", 9},
  };
}

}  // namespace edgewise::onnx
