// Operators that make constants, or that reshape, cut, join or pad tensors.

#include "frontend/common.h"
#include "graph/size_folding.h"
#include "ops/index.h"

namespace edgewise::onnx {
namespace {

ValueId int_list(Builder& b, const Sizes& values) {
  return b.sizes({DType::kInt64, {std::ssize(values)}}, values);
}

ValueId lower_constant(const Context& c) {
  const Attributes& given = c.attributes();
  require<InvalidModelError>(given.entries().size() + c.node.tensor_attributes.size() <= 1,
                             "it has more than one value");
  if (c.node.tensor_attributes.contains("value"))
    return c.b.constant(c.node.tensor_attributes.at("value"));
  if (given.has("value_int"))
    return c.b.constant(Tensor::of_ints({}, Ints{c.integer("value_int")}));
  if (given.has("value_ints")) return int_list(c.b, to_sizes(given.ints("value_ints")));
  if (given.has("value_float")) return c.b.filled({}, given.real("value_float"));
  require<InvalidModelError>(given.has("value_floats"), "attribute 'value' is missing");
  const Floats& values = given.floats("value_floats");
  return tabulate(c.b, {DType::kFloat32, {std::ssize(values)}},
                  [&](int64_t i) { return values[i]; });
}

ValueId lower_constant_of_shape(const Context& c) {
  const ValueId value =
      c.node.tensor_attributes.contains("value") ? lower_constant(c) : c.b.filled({}, 0);
  return c.b.broadcast(c.b.reshape(value, {}), Shape(c.sizes(0)));
}

/// A range of whole numbers, whose ends are open.
ValueId open_range(const Context& c, Size start, Size limit, int64_t delta) {
  require<UnsupportedError>(delta != 0, "the range is endless");
  const Size distance = max(delta > 0 ? limit - start : start - limit, 0);
  ValueId y = counting(c.b, ceil_div(distance, std::abs(delta)));
  if (delta != 1) y = c.b.elementwise(Op::kMul, {y, scalar_of(c.b, delta)});
  if (start != 0) y = c.b.elementwise(Op::kAdd, {y, scalar_of(c.b, start)});
  return c.b.cast(y, c.dtype(0));
}

ValueId lower_range(const Context& c) {
  const auto is_whole = [&](ValueId x) { return sizes_in(c.b.graph(), x).has_value(); };
  if (std::ranges::all_of(c.all_inputs(), is_whole) && is_open(Shape{c.size(0), c.size(1)})) {
    return open_range(c, c.size(0), c.size(1), c.size(2));
  }
  // Of the numbers that only a run can give, the next stage has the whole ones as sizes.
  for (const ValueId x : c.all_inputs()) {
    if (!is_whole(x)) known_value(c.b, x);
  }
  const double start = c.known_real(0), limit = c.known_real(1), delta = c.known_real(2);
  const double count = std::max(std::ceil((limit - start) / delta), 0.0);
  constexpr int64_t kLongest = 1 << 26;  // It is stored as a constant.
  require<UnsupportedError>(count <= kLongest, "the range is endless or has more than {} elements",
                            kLongest);
  return tabulate(c.b, {c.dtype(0), {static_cast<int64_t>(count)}},
                  [&](double i) { return start + i * delta; });
}

ValueId lower_shape(const Context& c) {
  const int64_t rank = std::ssize(c.shape(0));
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const int64_t axis = c.integer(name, fallback);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound("start", 0), end = std::max(start, bound("end", rank));
  return int_list(c.b, to_sizes(c.shape(0).from(start).first(end - start)));
}

ValueId lower_size(const Context& c) { return scalar_of(c.b, element_count(c.shape(0))); }

ValueId lower_reshape(const Context& c) {
  Shape shape(c.sizes(1));
  const Size count = element_count(c.shape(0));
  for (size_t i = 0; i < shape.size() && i < c.rank(0) && !c.flag("allowzero"); ++i) {
    // A size of 0 stands for the input's own. If it has to be that anyway, it needs no guard.
    Shape with_own = shape;
    with_own[i] = c.shape(0)[i];
    const bool is_own =
        shape[i] == with_own[i] || (with_own == c.shape(0) && agree(shape[i], with_own[i]));
    if (!is_own && shape[i] <= 0 && agree(shape[i], 0)) shape[i] = c.shape(0)[i];
  }
  const auto is_rest = [](Size size) { return size < 0 && agree(size, -1); };
  if (Size* rest = std::ranges::find_if(shape, is_rest); rest != shape.end()) {
    *rest = 1;
    const Size others = element_count(shape);
    // Where the others are zero, the size is not the quotient of the formulas.
    *rest = others > 0 ? count / others : count;
  }
  return c.b.reshape(c.input(0), shape);
}

ValueId lower_flatten(const Context& c) {
  const Shape& shape = c.shape(0);
  const bool at_end = c.integer("axis", 1) == std::ssize(shape);
  const size_t axis = at_end ? shape.size() : c.axis(1);
  return c.b.reshape(c.input(0),
                     {element_count(shape.before(axis)), element_count(shape.from(axis))});
}

ValueId lower_squeeze(const Context& c) {
  const Dims axes = checked_axes(c.ints("axes", 1).value_or(Ints{}), c.rank(0));
  Shape shape;
  for (const int64_t axis : all_axes(c.rank(0))) {
    const Size size = c.shape(0)[axis];
    const bool dropped = axes.empty() ? size <= 1 && size >= 1 : std::ranges::count(axes, axis) > 0;
    require(!dropped || agree(size, 1), "axis {} has size {}, so it cannot be squeezed", axis,
            size);
    if (!dropped) shape.push_back(size);
  }
  return c.b.reshape(c.input(0), shape);
}

ValueId lower_unsqueeze(const Context& c) {
  const std::optional<Ints> given = c.ints("axes", 1);
  require<InvalidModelError>(given.has_value(), "'axes' is missing");
  Dims axes = checked_axes(*given, c.rank(0) + given->size());
  std::ranges::sort(axes);
  Shape shape = c.shape(0);
  for (const int64_t axis : axes) shape.insert(axis, 1);
  return c.b.reshape(c.input(0), shape);
}

ValueId lower_transpose(const Context& c) {
  Dims backwards = all_axes(c.rank(0));
  std::ranges::reverse(backwards);
  return c.b.transpose(c.input(0), c.attributes().dims("perm", backwards));
}

ValueId lower_expand(const Context& c) {
  return c.b.broadcast(c.input(0), broadcast_shapes(c.shape(0), Shape(c.sizes(1))));
}

ValueId lower_tile(const Context& c) {
  const Shape repeats(c.sizes(1));
  require(repeats.size() == c.rank(0), "it needs one repeat count for each dimension");
  ValueId x = c.input(0);
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    Shape shape = c.b.shape(x);
    x = repeated(c.b, x, axis, repeats[axis]);
    shape[axis] *= repeats[axis];
    x = c.b.reshape(x, shape);
  }
  return x;
}

/// DepthToSpace, or its inverse. Channels are blocks of pixels, in the order that "mode" gives.
ValueId lower_blocks(const Context& c, bool to_space) {
  c.expect_rank(0, 4);
  const int64_t k = c.integer("blocksize");
  require<InvalidModelError>(k >= 1 && k <= 1 << 12, "blocksize {} is out of range", k);
  const bool channels_outermost = c.choice("mode", {"DCR", "CRD"}) == "CRD";
  const Shape& x = c.shape(0);
  const Size n = x[0], depth = to_space ? x[1] / (k * k) : x[1];
  const Size h = to_space ? x[2] : x[2] / k, w = to_space ? x[3] : x[3] / k;
  const Shape pixels = {n, depth, h, k, w, k};
  const Dims order = channels_outermost ? Dims{0, 1, 3, 5, 2, 4} : Dims{0, 3, 5, 1, 2, 4};
  if (!to_space) {
    return c.b.reshape(c.b.transpose(c.b.reshape(c.input(0), pixels), order),
                       {n, depth * k * k, h, w});
  }
  const ValueId blocks = c.b.reshape(c.input(0), permuted(pixels, order));
  return c.b.reshape(c.b.transpose(blocks, inverse_permutation(order)), {n, depth, h * k, w * k});
}

ValueId lower_concat(const Context& c) { return c.b.concat(c.all_inputs(), c.axis(0)); }

/// Slices one axis, with ONNX's rules for negative and excessive bounds.
ValueId slice_axis(Builder& b, ValueId x, size_t axis, Size start, Size end, int64_t step) {
  require(step != 0, "a step is 0");
  const Size size = b.shape(x)[axis];
  if (size == 0) return x;
  const int64_t longest = size.is_open() ? kMaxElements : size.typical();
  step = std::clamp(step, -longest, longest);
  const auto place = [&](Size index, int64_t first) {
    const Size last = step > 0 ? size : size - 1;
    if (index.typical() >= kMaxElements) return last;
    if (index.typical() < -kMaxElements) return min(first, last);
    return clamp(index < 0 ? index + size : index, first, last);
  };
  start = place(start, 0);
  end = place(end, step > 0 ? 0 : -1);
  const Size distance = max(step > 0 ? end - start : start - end, 0);
  // It lies within the axis at every size, which Builder::slice() could not always prove.
  Shape shape = b.shape(x);
  shape[axis] = ceil_div(distance, std::abs(step));
  return b.view(x, shape, Layout::slice(b.shape(x), axis, start, shape[axis], step));
}

ValueId lower_slice(const Context& c) {
  const std::optional<Sizes> starts = c.sizes("starts", 1), ends = c.sizes("ends", 2);
  require<InvalidModelError>(starts && ends, "'starts' or 'ends' is missing");
  const size_t count = starts->size();
  const Dims axes = checked_axes(c.ints("axes", 3).value_or(to_ints(all_axes(count))), c.rank(0));
  const Ints steps = c.ints("steps", 4).value_or(Ints(count, 1));
  require(ends->size() == count && axes.size() == count && steps.size() == count,
          "starts, ends, axes and steps differ in length");
  ValueId x = c.input(0);
  for (size_t i = 0; i < count; ++i) {
    x = slice_axis(c.b, x, axes[i], (*starts)[i], (*ends)[i], steps[i]);
  }
  return x;
}

Outputs lower_split(const Context& c) {
  const size_t axis = c.axis(0);
  const Size total = c.shape(0)[axis];
  const int64_t count = std::ssize(c.node.outputs);
  c.expect_stated("num_outputs", count);
  const Sizes sizes = c.sizes("split", 1).value_or(Sizes{});
  require(sizes.empty() || std::ssize(sizes) == count, "it needs one size for each output");
  Outputs parts;
  Size start = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Size size = sizes.empty() ? min(ceil_div(total, count), total - start) : sizes[i];
    require(size <= total - start, "the sizes add up to more than {}", total);
    parts.push_back(c.b.slice(c.input(0), axis, start, size));
    start += size;
  }
  require(agree(start, total), "the sizes add up to {}, not {}", start, total);
  return parts;
}

/// A matrix that is true where column - row > `diagonal`.
ValueId above_diagonal(Builder& b, Size rows, Size columns, Size diagonal) {
  const Shape shape = {rows, columns};
  if (is_open(shape) || diagonal.is_open() || element_count(shape) == 0) {
    const ValueId limits =
        b.elementwise(Op::kAdd, {counting(b, rows, 0, 2), scalar_of(b, diagonal)});
    return b.elementwise(Op::kLess, {limits, counting(b, columns, 1, 2)});
  }
  // One flag for each diagonal, from the bottom left corner to the top right.
  const Tensor flags({DType::kBool, {rows + columns - 1}});
  for (int64_t i = 0; i < flags.count(); ++i) flags.data<bool>()[i] = i - (rows - 1) > diagonal;
  return b.constant(flags.view(shape, Layout::strided(shape, {-1, 1}, rows - 1)).copy());
}

ValueId lower_trilu(const Context& c) {
  c.expect_rank(0, 2, kMaxRank);
  const Size rows = c.shape(0)[c.rank(0) - 2], columns = c.shape(0).back();
  const Size k = c.has(1) ? clamp(c.size(1), -kMaxElements, kMaxElements) : Size(0);
  const bool upper = c.flag("upper", true);
  const ValueId above = above_diagonal(c.b, rows, columns, upper ? k - 1 : k);
  const ValueId x = c.input(0), zero = c.b.filled({c.dtype(0), {}}, 0);
  return c.b.elementwise(Op::kWhere, {above, upper ? x : zero, upper ? zero : x});
}

ValueId lower_eye_like(const Context& c) {
  c.expect_rank(0, 2);
  const int64_t columns = c.shape(0)[1], k = c.integer("k", 0);
  return tabulate(c.b, {c.type_attribute("dtype", c.dtype(0)), c.shape(0)},
                  [&](int64_t i) { return i % columns - i / columns == k; });
}

/// Pads one axis with the tensor's own elements.
ValueId pad_from_itself(Builder& b, ValueId x, size_t axis, Size before, Size after,
                        std::string_view mode) {
  const Size size = b.shape(x)[axis];
  if (before == 0 && after == 0) return x;
  if (mode == "edge" || size == 1) {
    return b.concat({b.slice(x, axis, 0, before, 0), x, b.slice(x, axis, size - 1, after, 0)},
                    axis);
  }
  if (max(before, after) >= size && size > 0) {
    // The pads go round more than once.
    const int64_t period = mode == "wrap" ? size : max(2 * size - 2, 1);
    const auto source = [&](int64_t i) {
      const int64_t phase = (i + period - before % period) % period;
      return phase < size ? phase : period - phase;
    };
    return b.add(ops::Gather{axis},
                 {x, tabulate(b, {DType::kInt64, {before + size + after}}, source)});
  }
  if (mode == "wrap") {
    return b.concat({b.slice(x, axis, size - before, before), x, b.slice(x, axis, 0, after)}, axis);
  }
  return b.concat({b.slice(x, axis, before, before, -1), x, b.slice(x, axis, size - 2, after, -1)},
                  axis);
}

ValueId lower_pad(const Context& c) {
  const size_t rank = c.rank(0);
  const Sizes given = c.sizes("pads", 1).value_or(Sizes{});
  const Dims axes = c.has(3) ? checked_axes(c.known(3).ints(), rank) : all_axes(rank);
  require(given.size() == 2 * axes.size(), "it needs two pads for each axis");
  const std::string_view mode = c.choice("mode", {"constant", "edge", "reflect", "wrap"});

  ValueId x = c.input(0);
  Sizes pads(2 * rank, 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const size_t axis = axes[i];
    const Size before = given[i], after = given[axes.size() + i];
    require(min(before, after) >= -kMaxElements && max(before, after) <= kMaxElements,
            "a pad is out of range");
    // Negative pads crop.
    const Size start = max(-before, 0);
    x = c.b.slice(x, axis, start, c.shape(0)[axis] - start + min(after, 0));
    pads[axis] = max(before, 0);
    pads[rank + axis] = max(after, 0);
    if (mode != "constant") x = pad_from_itself(c.b, x, axis, pads[axis], pads[rank + axis], mode);
  }
  if (mode != "constant" || pads == Sizes(2 * rank, 0)) return x;
  const ValueId value = c.has_elements(2) ? c.b.reshape(c.input(2), {})
                                          : c.b.filled({c.dtype(0), {}}, c.real("value", 0));
  return c.b.add(ops::Pad{pads}, {x, value});
}

ValueId lower_centre_crop_pad(const Context& c) {
  const Dims axes = checked_axes(c.attributes().dims("axes", all_axes(c.rank(0))), c.rank(0));
  const Dims sizes(c.known(1).ints());
  require(sizes.size() == axes.size(), "it needs one size for each axis");
  element_count(sizes);
  Ints pads(2 * c.rank(0), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t growth = sizes[i] - c.shape(0)[axes[i]];
    pads[axes[i]] = growth / 2;
    pads[c.rank(0) + axes[i]] = growth - growth / 2;
  }
  return add_onnx(c.b, "Pad", {c.input(0)}, {{"pads", pads}});
}

}  // namespace

Lowerings shape_lowerings() {
  return {
      {"CenterCropPad", lower_centre_crop_pad, 2, "axes"},
      {"Concat", lower_concat, kAnyCount, "axis"},
      {"Constant", lower_constant, 0, "value:tensor value_float value_floats value_int value_ints"},
      {"ConstantOfShape", lower_constant_of_shape, 1, "value:tensor"},
      {"DepthToSpace", Lower(lower_blocks, true), 1, "blocksize mode"},
      {"Expand", lower_expand, 2},
      {"EyeLike", lower_eye_like, 1, "dtype k"},
      {"Flatten", lower_flatten, 1, "axis"},
      {"Pad", lower_pad, 1, "mode pads value"},
      {"Pad", lower_pad, 4, "mode", 11},
      // stash_type is a precision.
      {"Range", lower_range, 3, "stash_type"},
      {"Reshape", lower_reshape, 2, "allowzero"},
      {"Shape", lower_shape, 1, "end start"},
      {"Size", lower_size},
      {"Slice", lower_slice, 5, "axes ends starts"},
      {"SpaceToDepth", Lower(lower_blocks, false), 1, "blocksize mode"},
      {"Split", lower_split, 2, "axis num_outputs split"},
      {"Squeeze", lower_squeeze, 2, "axes"},
      {"Tile", lower_tile, 2},
      {"Transpose", lower_transpose, 1, "perm"},
      {"Trilu", lower_trilu, 2, "upper"},
      {"Unsqueeze", lower_unsqueeze, 2, "axes"},
  };
}

}  // namespace edgewise::onnx
