#include "frontend/common.h"

#include "ops/sizes.h"

namespace edgewise::onnx {

Tensor known_value(const Builder& b, ValueId x) {
  if (const auto* list = b.graph().producer(x, Op::kSizeList)) {
    return list->op.evaluate(std::span<const Tensor>())[0];
  }
  const Tensor* tensor = b.graph().constant(x);
  if (tensor == nullptr) throw ValueNeeded{x};
  return *tensor;
}

size_t checked_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  require(axis >= -count && axis < count, "axis {} is out of range for {} dimensions", axis, rank);
  return axis < 0 ? axis + count : axis;
}

Dims checked_axes(std::span<const int64_t> axes, size_t rank) {
  Dims result;
  for (const int64_t axis : axes) {
    result.push_back(static_cast<int64_t>(checked_axis(axis, rank)));
    require(std::ranges::count(result, result.back()) == 1, "axis {} is given twice", axis);
  }
  return result;
}

Dims axes_from(size_t first, size_t rank) {
  require(first <= rank, "the input needs at least {} dimensions", first);
  return Dims(all_axes(rank).from(first));
}

Tensor new_table(const TensorType& type) {
  constexpr int64_t kLargest = 1 << 26;
  if (type.count() > kLargest) {
    fail<UnsupportedError>("it needs a table of shape {}, but the limit is {} elements",
                           to_string(type.shape), kLargest);
  }
  return Tensor(type);
}

ValueId tabulate(Builder& b, const TensorType& type,
                 const std::function<double(int64_t)>& element) {
  const Tensor table = new_table(type);
  const TensorRef elements = table.ref();
  for (int64_t i = 0, count = table.count(); i < count; ++i) elements.set(i, element(i));
  return b.constant(table);
}

ValueId counting(Builder& b, Size count, size_t axis, size_t rank) {
  if (count.is_open()) return along(b, b.add(ops::Iota{count}, {}), axis, rank);
  return along(b, tabulate(b, {DType::kInt64, {count}}, std::identity()), axis, rank);
}

ValueId along(Builder& b, ValueId x, size_t axis, size_t rank) {
  Shape shape(rank, 1);
  shape[axis] = b.type(x).count();
  return b.reshape(x, shape);
}

ValueId fit_axis(Builder& b, ValueId x, size_t axis, Size size) {
  TensorType missing = b.type(x);
  const Size kept = min(size, missing.shape[axis]);
  missing.shape[axis] = size - kept;
  x = b.slice(x, axis, 0, kept);
  return kept == size ? x : b.concat({x, b.filled(missing, 0)}, axis);
}

ValueId pick(Builder& b, ValueId x, size_t axis, Size index) {
  Shape shape = b.shape(x);
  shape.erase(axis);
  return b.reshape(b.slice(x, axis, index, 1), shape);
}

ValueId with_new_axis(Builder& b, ValueId x, size_t axis) {
  Shape shape = b.shape(x);
  shape.insert(axis, 1);
  return b.reshape(x, shape);
}

ValueId reversed(Builder& b, ValueId x, size_t axis) {
  const Size size = b.shape(x)[axis];
  return b.slice(x, axis, size - 1, size, -1);
}

ValueId repeated(Builder& b, ValueId x, size_t axis, Size count) {
  const Shape& shape = b.shape(x);
  const Size outer = element_count(shape.before(axis)), inner = element_count(shape.from(axis));
  return b.broadcast(b.reshape(x, {outer, 1, inner}), {outer, count, inner});
}

ValueId with_named_activation(const Context& c, ValueId x, const Attributes& parameters) {
  const std::string_view op = c.attributes().text("activation", "");
  return op.empty() ? x : add_onnx(c.b, op, {x}, parameters);
}

AsRows::AsRows(Builder& b, ValueId x, Dims axes) : b_(b) {
  std::ranges::sort(axes);
  for (const int64_t axis : all_axes(b.type(x).rank())) {
    if (std::ranges::count(axes, axis) == 0) order_.push_back(axis);
  }
  const size_t kept = order_.size();
  order_.append(axes);
  moved_ = permuted(b.shape(x), order_);
  matrix = b.reshape(b.transpose(x, order_),
                     {element_count(moved_.before(kept)), element_count(moved_.from(kept))});
}

ValueId AsRows::restore(ValueId rows) const {
  Shape shape = moved_;
  if (b_.shape(rows) != b_.shape(matrix)) shape.back() = b_.shape(rows)[1];
  return b_.transpose(b_.reshape(rows, shape), inverse_permutation(order_));
}

ValueId split_heads(Builder& b, ValueId x, int64_t heads) {
  const Shape& shape = b.shape(x);
  require(shape.size() == 3, "an input has {} dimensions, but needs 3 or 4", shape.size());
  require(heads > 0 && shape[2] % heads == 0, "{} heads do not divide {}", heads, shape[2]);
  return b.transpose(b.reshape(x, {shape[0], shape[1], heads, shape[2] / heads}), {0, 2, 1, 3});
}

ValueId join_heads(Builder& b, ValueId x) {
  const Shape& shape = b.shape(x);
  return b.reshape(b.transpose(x, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

}  // namespace edgewise::onnx
