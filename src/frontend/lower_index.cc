// Operators that cut tensors apart, join them or pad them.
#include "frontend/spelling.h"
#include "ops/index.h"

namespace edgewise::onnx {
namespace {

Outputs lower_concat(const Site& s) { return {s.b.concat(s.all_inputs(), s.axis(0))}; }

/// Slices one axis, with ONNX's rules for negative and excessive bounds.
ValueId slice_axis(Builder& b, ValueId x, size_t axis, int64_t start, int64_t end, int64_t step) {
  require(step != 0, "a step is 0");
  const int64_t size = b.shape(x)[axis];
  if (size == 0) return x;
  step = std::clamp(step, -size, size);
  const int64_t last = step > 0 ? size : size - 1;
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, last);
  end = std::clamp<int64_t>(end < 0 ? end + size : end, step > 0 ? 0 : -1, last);
  const int64_t distance = std::max<int64_t>(step > 0 ? end - start : start - end, 0);
  return b.slice(x, axis, start, ceil_div(distance, std::abs(step)), step);
}

Outputs lower_slice(const Site& s) {
  const std::optional<Ints> starts = s.ints("starts", 1), ends = s.ints("ends", 2);
  require(starts && ends, "'starts' or 'ends' is missing");
  const size_t count = starts->size();
  const Dims axes = checked_axes(s.ints("axes", 3).value_or(to_ints(all_axes(count))), s.rank(0));
  const Ints steps = s.ints("steps", 4).value_or(Ints(count, 1));
  require(ends->size() == count && axes.size() == count && steps.size() == count,
          "starts, ends, axes and steps differ in length");
  ValueId x = s.input(0);
  for (size_t i = 0; i < count; ++i) {
    x = slice_axis(s.b, x, axes[i], (*starts)[i], (*ends)[i], steps[i]);
  }
  return {x};
}

Outputs lower_split(const Site& s) {
  const size_t axis = s.axis(0);
  const int64_t total = s.shape(0)[axis], count = std::ssize(s.node.outputs);
  expect_stated(s, "num_outputs", count);
  const Ints sizes = s.ints("split", 1).value_or(Ints{});
  require(sizes.empty() || std::ssize(sizes) == count, "it needs one size for each output");
  Outputs parts;
  int64_t start = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t size = sizes.empty() ? std::min(ceil_div(total, count), total - start) : sizes[i];
    require(size <= total - start, "the sizes add up to more than {}", total);
    parts.push_back(s.b.slice(s.input(0), axis, start, size));
    start += size;
  }
  require(start == total, "the sizes add up to {}, not {}", start, total);
  return parts;
}

/// A matrix that is true where column - row > `diagonal`.
Tensor above_diagonal(int64_t rows, int64_t columns, int64_t diagonal) {
  const Shape shape = {rows, columns};
  if (element_count(shape) == 0) return Tensor({DType::kBool, shape});
  // One flag for each diagonal, from the bottom left corner to the top right.
  const Tensor flags({DType::kBool, {rows + columns - 1}});
  for (int64_t i = 0; i < flags.count(); ++i) flags.data<bool>()[i] = i - (rows - 1) > diagonal;
  return flags.view(shape, Layout::strided(shape, {-1, 1}, rows - 1)).copy();
}

Outputs lower_trilu(const Site& s) {
  require(s.rank(0) >= 2, "the input needs at least 2 dimensions");
  require(!s.has(1) || s.known(1).count() == 1, "k must be a scalar");
  const int64_t rows = s.shape(0)[s.rank(0) - 2], columns = s.shape(0).back();
  const int64_t k = std::clamp(s.has(1) ? s.known(1).get_int(0) : 0, -rows, columns);
  const bool upper = s.flag("upper", true);
  const ValueId above = s.b.constant(above_diagonal(rows, columns, upper ? k - 1 : k));
  const ValueId x = s.input(0), zero = s.b.filled({s.dtype(0), {}}, 0);
  return {s.b.elementwise(Op::kWhere, {above, upper ? x : zero, upper ? zero : x})};
}

Outputs lower_eye_like(const Site& s) {
  expect_rank(s, 0, 2);
  const int64_t rows = s.shape(0)[0], columns = s.shape(0)[1];
  const int64_t k = std::clamp(s.attributes().integer("k", 0), -rows, columns);
  const Tensor eye = new_table({dtype_attribute(s, "dtype", s.dtype(0)), s.shape(0)});
  for (int64_t row = std::max<int64_t>(-k, 0); row < std::min(rows, columns - k); ++row) {
    eye.ref().set(row * columns + row + k, 1);
  }
  return {s.b.constant(eye)};
}

/// Pads one axis with the tensor's own elements.
ValueId pad_from_itself(Builder& b, ValueId x, size_t axis, int64_t before, int64_t after,
                        std::string_view mode) {
  require(mode == "edge" || mode == "reflect" || mode == "wrap", "mode '{}' is unknown", mode);
  const int64_t size = b.shape(x)[axis];
  if (mode == "edge" || size == 1) {
    return b.concat({b.slice(x, axis, 0, before, 0), x, b.slice(x, axis, size - 1, after, 0)},
                    axis);
  }
  if (const int64_t period = mode == "wrap" ? size : 2 * size - 2;
      size > 0 && std::max(before, after) >= size) {
    // The pads go round more than once.
    const Tensor sources = new_table({DType::kInt64, {before + size + after}});
    for (int64_t i = 0; i < sources.count(); ++i) {
      const int64_t phase = (i + period - before % period) % period;
      sources.data<int64_t>()[i] = phase < size ? phase : period - phase;
    }
    return b.add(ops::Gather{axis}, {x, b.constant(sources)});
  }
  if (mode == "wrap") {
    return b.concat({b.slice(x, axis, size - before, before), x, b.slice(x, axis, 0, after)}, axis);
  }
  return b.concat({b.slice(x, axis, before, before, -1), x, b.slice(x, axis, size - 2, after, -1)},
                  axis);
}

Outputs lower_pad(const Site& s) {
  const size_t rank = s.rank(0);
  const Ints given = s.ints("pads", 1).value_or(Ints{});
  const Dims axes = s.has(3) ? checked_axes(s.known(3).ints(), rank) : all_axes(rank);
  require(given.size() == 2 * axes.size(), "it needs two pads for each axis");
  const std::string_view mode = s.attributes().text("mode", "constant");

  ValueId x = s.input(0);
  Ints pads(2 * rank, 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const size_t axis = axes[i];
    const int64_t before = given[i], after = given[axes.size() + i];
    require(std::min(before, after) >= -kMaxElements && std::max(before, after) <= kMaxElements,
            "a pad is out of range");
    // Negative pads crop.
    const int64_t start = std::max<int64_t>(-before, 0);
    x = s.b.slice(x, axis, start, s.shape(0)[axis] - start + std::min<int64_t>(after, 0));
    pads[axis] = std::max<int64_t>(before, 0);
    pads[rank + axis] = std::max<int64_t>(after, 0);
    if (mode != "constant") x = pad_from_itself(s.b, x, axis, pads[axis], pads[rank + axis], mode);
  }
  if (mode != "constant" || pads == Ints(2 * rank, 0)) return {x};
  const ValueId value = s.has(2) && element_count(s.shape(2)) > 0
                            ? s.b.reshape(s.input(2), {})
                            : s.b.filled({s.dtype(0), {}}, s.attributes().real("value", 0));
  return {s.b.add(ops::Pad{pads}, {x, value})};
}

Outputs lower_centre_crop_pad(const Site& s) {
  const Dims axes = checked_axes(s.attributes().dims("axes", all_axes(s.rank(0))), s.rank(0));
  const Shape sizes(s.known(1).ints());
  require(sizes.size() == axes.size(), "it needs one size for each axis");
  element_count(sizes);
  Ints pads(2 * s.rank(0), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t growth = sizes[i] - s.shape(0)[axes[i]];
    pads[axes[i]] = growth / 2;
    pads[s.rank(0) + axes[i]] = growth - growth / 2;
  }
  return {spell(s.b, "Pad", {s.input(0)}, {{"pads", pads}})};
}

}  // namespace

std::span<const Lowering> index_lowerings() {
  static const Lowering table[] = {
      {"Concat", lower_concat},    {"CenterCropPad", lower_centre_crop_pad},
      {"EyeLike", lower_eye_like}, {"Pad", lower_pad},
      {"Slice", lower_slice},      {"Split", lower_split},
      {"Trilu", lower_trilu},
  };
  return table;
}

}  // namespace edgewise::onnx
