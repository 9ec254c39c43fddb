// Operators that make constants or only rearrange axes. None of them computes anything at run time.
#include <cmath>

#include "frontend/spelling.h"

namespace edgewise::onnx {
namespace {

Tensor int_list(std::span<const int64_t> values) {
  return Tensor::of_ints({std::ssize(values)}, values);
}

Tensor constant_value(const Node& node) {
  if (const auto it = node.tensor_attributes.find("value"); it != node.tensor_attributes.end()) {
    return it->second;
  }
  const Attributes& given = node.attributes;
  if (given.has("value_int")) return Tensor::of_ints({}, std::array{given.integer("value_int")});
  if (given.has("value_ints")) return int_list(given.ints("value_ints"));
  if (given.has("value_float")) return Tensor::filled({}, given.real("value_float"));
  require(given.has("value_floats"), "attribute 'value' is missing");
  const Floats& values = given.floats("value_floats");
  return Tensor::of_floats({std::ssize(values)}, std::vector<float>(values.begin(), values.end()));
}

Outputs lower_constant(const Site& s) {
  require(s.attributes().entries().size() + s.node.tensor_attributes.size() <= 1,
          "it has more than one value");
  return {s.b.constant(constant_value(s.node))};
}

Outputs lower_constant_of_shape(const Site& s) {
  const bool has_value = s.node.tensor_attributes.contains("value");
  const ValueId value = has_value ? s.b.constant(constant_value(s.node)) : s.b.filled({}, 0);
  return {s.b.broadcast(s.b.reshape(value, {}), Shape(s.known(0).ints()))};
}

Outputs lower_range(const Site& s) {
  const Tensor &start = s.known(0), &limit = s.known(1), &delta = s.known(2);
  require(start.count() == 1 && limit.count() == 1 && delta.count() == 1, "it needs three scalars");
  const double count = std::max(std::ceil((limit.get(0) - start.get(0)) / delta.get(0)), 0.0);
  constexpr int64_t kLongest = 1 << 26;  // It is stored as a constant.
  require(count <= kLongest, "the range is endless or has more than {} elements", kLongest);
  const Tensor range({start.dtype(), {static_cast<int64_t>(count)}});
  const TensorRef elements = range.ref();
  for (int64_t i = 0; i < range.count(); ++i) {
    elements.set(i, start.get(0) + static_cast<double>(i) * delta.get(0));
  }
  return {s.b.constant(range)};
}

Outputs lower_shape(const Site& s) {
  const int64_t rank = std::ssize(s.shape(0));
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const int64_t axis = s.attributes().integer(name, fallback);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound("start", 0), end = std::max(start, bound("end", rank));
  return {s.b.constant(int_list(s.shape(0).from(start).first(end - start)))};
}

Outputs lower_size(const Site& s) {
  return {s.b.constant(Tensor::of_ints({}, std::array{element_count(s.shape(0))}))};
}

Outputs lower_reshape(const Site& s) {
  Shape shape(s.known(1).ints());
  for (size_t i = 0; i < shape.size() && i < s.rank(0) && !s.flag("allowzero"); ++i) {
    if (shape[i] == 0) shape[i] = s.shape(0)[i];
  }
  if (int64_t* open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = element_count(s.shape(0)) / std::max<int64_t>(element_count(shape), 1);
  }
  return {s.b.reshape(s.input(0), shape)};
}

Outputs lower_flatten(const Site& s) {
  const Shape& shape = s.shape(0);
  const bool at_end = s.attributes().integer("axis", 1) == std::ssize(shape);
  const size_t axis = at_end ? shape.size() : s.axis(1);
  return {s.b.reshape(s.input(0),
                      {element_count(shape.before(axis)), element_count(shape.from(axis))})};
}

Outputs lower_squeeze(const Site& s) {
  const Dims axes = checked_axes(s.ints("axes", 1).value_or(Ints{}), s.rank(0));
  Shape shape;
  for (const int64_t axis : all_axes(s.rank(0))) {
    const int64_t size = s.shape(0)[axis];
    const bool dropped = axes.empty() ? size == 1 : std::ranges::count(axes, axis) > 0;
    require(!dropped || size == 1, "axis {} has size {}, so it cannot be squeezed", axis, size);
    if (!dropped) shape.push_back(size);
  }
  return {s.b.reshape(s.input(0), shape)};
}

Outputs lower_unsqueeze(const Site& s) {
  const std::optional<Ints> given = s.ints("axes", 1);
  require(given.has_value(), "'axes' is missing");
  Dims axes = checked_axes(*given, s.rank(0) + given->size());
  std::ranges::sort(axes);
  Shape shape = s.shape(0);
  for (const int64_t axis : axes) shape.insert(axis, 1);
  return {s.b.reshape(s.input(0), shape)};
}

Outputs lower_transpose(const Site& s) {
  Dims backwards = all_axes(s.rank(0));
  std::ranges::reverse(backwards);
  return {s.b.transpose(s.input(0), s.attributes().dims("perm", backwards))};
}

Outputs lower_expand(const Site& s) {
  return {s.b.broadcast(s.input(0), broadcast_shapes(s.shape(0), Shape(s.known(1).ints())))};
}

Outputs lower_tile(const Site& s) {
  const Dims repeats(s.known(1).ints());
  require(repeats.size() == s.rank(0), "it needs one repeat count for each dimension");
  ValueId x = s.input(0);
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    Shape shape = s.b.shape(x);
    const int64_t outer = element_count(shape.before(axis)),
                  inner = element_count(shape.from(axis));
    x = s.b.broadcast(s.b.reshape(x, {outer, 1, inner}), {outer, repeats[axis], inner});
    shape[axis] *= repeats[axis];
    x = s.b.reshape(x, shape);
  }
  return {x};
}

struct Blocks {
  explicit Blocks(const Site& s) : size(s.attributes().integer("blocksize")) {
    require(s.rank(0) == 4, "the input must have 4 dimensions");
    require(size >= 1 && size <= 1 << 12, "blocksize {} is out of range", size);
    channels_outermost = s.choice("mode", {"DCR", "CRD"}) == "CRD";
  }
  int64_t size;
  bool channels_outermost;
};

Outputs lower_depth_to_space(const Site& s) {
  const auto [k, channels_outermost] = Blocks(s);
  const int64_t n = s.shape(0)[0], c = s.shape(0)[1] / (k * k), h = s.shape(0)[2],
                w = s.shape(0)[3];
  const ValueId blocks =
      channels_outermost
          ? s.b.transpose(s.b.reshape(s.input(0), {n, c, k, k, h, w}), {0, 1, 4, 2, 5, 3})
          : s.b.transpose(s.b.reshape(s.input(0), {n, k, k, c, h, w}), {0, 3, 4, 1, 5, 2});
  return {s.b.reshape(blocks, {n, c, h * k, w * k})};
}

Outputs lower_space_to_depth(const Site& s) {
  const auto [k, channels_outermost] = Blocks(s);
  const int64_t n = s.shape(0)[0], c = s.shape(0)[1], h = s.shape(0)[2] / k, w = s.shape(0)[3] / k;
  const Dims order = channels_outermost ? Dims{0, 1, 3, 5, 2, 4} : Dims{0, 3, 5, 1, 2, 4};
  const ValueId blocks = s.b.transpose(s.b.reshape(s.input(0), {n, c, h, k, w, k}), order);
  return {s.b.reshape(blocks, {n, c * k * k, h, w})};
}

}  // namespace

std::span<const Lowering> shape_lowerings() {
  static const Lowering table[] = {
      {"Constant", lower_constant},
      {"ConstantOfShape", lower_constant_of_shape},
      {"DepthToSpace", lower_depth_to_space},
      {"Expand", lower_expand},
      {"Flatten", lower_flatten},
      {"Range", lower_range},
      {"Reshape", lower_reshape},
      {"Shape", lower_shape},
      {"Size", lower_size},
      {"SpaceToDepth", lower_space_to_depth},
      {"Squeeze", lower_squeeze},
      {"Tile", lower_tile},
      {"Transpose", lower_transpose},
      {"Unsqueeze", lower_unsqueeze},
  };
  return table;
}

}  // namespace edgewise::onnx
