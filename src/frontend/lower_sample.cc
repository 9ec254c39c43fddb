// Operators that sample an image between its pixels.
#include "frontend/spelling.h"
#include "ops/sampling.h"

namespace edgewise::onnx {
namespace {

Outputs lower_grid_sample(const Site& s) {
  // Before opset 20, the modes were "bilinear" and "bicubic".
  std::string_view mode = s.attributes().text("mode", "linear");
  if (mode.starts_with("bi")) mode.remove_prefix(2);
  Attributes attributes = s.attributes();
  attributes.set("mode", std::string(mode));
  return {s.b.add(read_fields<ops::GridSample>(attributes), s.all_inputs())};
}

Outputs lower_affine_grid(const Site& s) {
  const Shape image(s.known(1).ints());
  require(image.size() == 4 || image.size() == 5, "the size needs 4 or 5 numbers");
  const Shape sizes(image.from(2));
  const int64_t rank = std::ssize(sizes), pixels = element_count(sizes);
  expect_shape(s, 0, {image[0], rank, rank + 1});

  // Each pixel's coordinates, innermost first, and a 1.
  const Tensor points = new_table({s.dtype(0), {pixels, rank + 1}});
  const TensorRef table = points.ref();
  const int64_t aligned = s.flag("align_corners") ? 1 : 0;
  Dims at(rank, 0);
  for (int64_t i = 0, next = 0; i < pixels; ++i, advance(at, sizes)) {
    for (int64_t axis = rank; axis-- > 0;) {
      const auto span = static_cast<double>(std::max<int64_t>(sizes[axis] - aligned, 1));
      table.set(next++, static_cast<double>(2 * at[axis] + 1 - aligned) / span - 1);
    }
    table.set(next++, 1);
  }
  Shape shape = sizes;
  shape.insert(0, image[0]);
  shape.push_back(rank);
  const ValueId transforms = s.b.transpose(s.input(0), {0, 2, 1});
  return {s.b.reshape(spell(s.b, "MatMul", {s.b.constant(points), transforms}), shape)};
}

Outputs lower_roi_align(const Site& s) {
  const std::string_view mode = s.attributes().text(
      "coordinate_transformation_mode", s.opset < 16 ? "output_half_pixel" : "half_pixel");
  require(mode == "half_pixel" || mode == "output_half_pixel",
          "coordinate_transformation_mode '{}' is unknown", mode);
  Attributes attributes = s.attributes();
  attributes.set("half_pixel", int64_t{mode == "half_pixel"});
  return {s.b.add(read_fields<ops::RoiAlign>(attributes), s.all_inputs())};
}

/// Where each tap of each output pixel reads without offsets: [taps, axes, pixels].
Tensor tap_positions(DType dtype, const Window& window, const Shape& kernel, const Shape& sizes) {
  Tensor positions =
      new_table({dtype, {element_count(kernel), std::ssize(kernel), element_count(sizes)}});
  const TensorRef table = positions.ref();
  Dims tap(kernel.size(), 0), at(kernel.size(), 0);
  int64_t next = 0;
  do {
    for (size_t axis = 0; axis < window.size(); ++axis) {
      do {
        table.set(next++, static_cast<double>(window[axis].source(at[axis], tap[axis])));
      } while (advance(at, sizes));
    }
  } while (advance(tap, kernel));
  return positions;
}

/// Samples each tap of each pixel, and multiplies those by the weights in a 1x1 convolution.
Outputs lower_deformable_conv(const Site& s) {
  Builder& b = s.b;
  require(s.rank(1) > 2, "the weights need at least 3 dimensions");
  const Shape kernel(s.shape(1).from(2));
  const Window window = resolved_window(s, kernel);
  const Shape y = windowed_shape(s.shape(0), s.shape(1)[0], window), sizes(y.from(2));
  const int64_t channels = s.shape(0)[1], groups = s.attributes().integer("offset_group", 1);
  require(groups > 0 && groups <= channels && channels % groups == 0,
          "{} offset groups do not divide {} channels", groups, channels);
  const int64_t rank = std::ssize(kernel), taps = element_count(kernel);
  const int64_t images = y[0] * groups, pixels = element_count(sizes);

  const ValueId positions =
      b.elementwise(Op::kAdd, {b.reshape(s.input(2), {images, taps, rank, pixels}),
                               b.constant(tap_positions(s.dtype(0), window, kernel, sizes))});
  const ValueId extents =
      b.cast(b.constant(Tensor::of_ints({rank, 1}, s.shape(0).from(2))), s.dtype(0));
  const ValueId doubled = b.with_scalar(Op::kAdd, b.with_scalar(Op::kMul, positions, 2), 1);
  const ValueId grid = b.with_scalar(Op::kSub, b.elementwise(Op::kDiv, {doubled, extents}), 1);
  Shape image = s.shape(0), grid_shape(rank + 2, 1);
  image[0] = grid_shape[0] = images;
  image[1] = channels / groups;
  grid_shape[1] = element_count(Shape{taps, pixels});
  grid_shape.back() = rank;
  ValueId samples = b.add(Op::kGridSample,
                          {b.reshape(s.input(0), image),
                           b.reshape(b.transpose(reversed(b, grid, 2), {0, 1, 3, 2}), grid_shape)});
  samples = b.reshape(samples, {images, image[1], taps, pixels});
  if (s.has(4)) {
    samples = b.elementwise(Op::kMul, {samples, b.reshape(s.input(4), {images, 1, taps, pixels})});
  }
  const ValueId sums =
      spell(b, "Conv",
            {b.reshape(samples, {y[0], channels * taps, pixels}),
             b.reshape(s.input(1), {y[1], s.shape(1)[1] * taps, 1}), optional_input(s, 3)},
            {{"group", s.attributes().integer("group", 1)}});
  return {b.reshape(sums, y)};
}

}  // namespace

std::span<const Lowering> sample_lowerings() {
  static const Lowering table[] = {
      {"AffineGrid", lower_affine_grid},
      {"DeformConv", lower_deformable_conv},
      {"GridSample", lower_grid_sample},
      {"RoiAlign", lower_roi_align},
  };
  return table;
}

}  // namespace edgewise::onnx
