#include "frontend/spelling.h"

#include <numeric>

#include "frontend/understood.h"

namespace edgewise::onnx {
namespace {

const Tensor& known_scalar(const Site& s, size_t i) {
  require(element_count(s.shape(i)) == 1, "input {} must be one number", i);
  return s.known(i);
}

}  // namespace

Outputs spell_all(Builder& b, std::string_view op, const Operands& operands, Attributes attributes,
                  size_t outputs) {
  const Lowering* lowering = find_lowering(op);
  require(lowering != nullptr, "'{}' is not supported", op);
  Node node{.op = std::string(op), .attributes = std::move(attributes)};
  node.inputs.resize(operands.size());
  node.outputs.resize(outputs);
  return lowering->lower({b, node, kNewestOpset, operands});
}

ValueId spell(Builder& b, std::string_view op, const Operands& operands, Attributes attributes) {
  return spell_all(b, op, operands, std::move(attributes), 1)[0];
}

void expect_rank(const Site& s, size_t i, size_t rank) {
  require(s.rank(i) == rank, "input {} has {} dimensions, but needs {}", i, s.rank(i), rank);
}

void expect_shape(const Site& s, size_t i, const Shape& shape) {
  if (!s.has(i) || s.shape(i) == shape) return;
  fail("input {} has shape {}, but needs {}", i, to_string(s.shape(i)), to_string(shape));
}

void expect_stated(const Site& s, std::string_view name, int64_t actual) {
  const int64_t stated = s.attributes().integer(name, actual);
  require(stated == actual, "attribute '{}' is {}, but its tensors make it {}", name, stated,
          actual);
}

int64_t known_integer(const Site& s, size_t i) { return known_scalar(s, i).get_int(0); }
double known_real(const Site& s, size_t i) { return known_scalar(s, i).get(0); }

DType dtype_attribute(const Site& s, std::string_view name, DType fallback) {
  return checked_dtype(s.attributes().integer(name, static_cast<int64_t>(fallback)));
}

Tensor new_table(const TensorType& type) {
  constexpr int64_t kLargest = 1 << 26;
  if (type.count() > kLargest) {
    fail("it needs a table of shape {}, but the limit is {} elements", to_string(type.shape),
         kLargest);
  }
  return Tensor(type);
}

ValueId counting(Builder& b, int64_t count, size_t axis, size_t rank) {
  const Tensor numbers = new_table({DType::kInt64, {count}});
  std::iota(numbers.data<int64_t>(), numbers.data<int64_t>() + count, 0);
  return along(b, b.constant(numbers), axis, rank);
}

ValueId along(Builder& b, ValueId x, size_t axis, size_t rank) {
  Shape shape(rank, 1);
  shape[axis] = b.type(x).count();
  return b.reshape(x, shape);
}

ValueId fit_axis(Builder& b, ValueId x, size_t axis, int64_t size) {
  TensorType missing = b.type(x);
  if (size <= missing.shape[axis]) return b.slice(x, axis, 0, size);
  missing.shape[axis] = size - missing.shape[axis];
  return b.concat({x, b.filled(missing, 0)}, axis);
}

ValueId pick(Builder& b, ValueId x, size_t axis, int64_t index) {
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
  const int64_t size = b.shape(x)[axis];
  return b.slice(x, axis, size - 1, size, -1);
}

ValueId where_else(Builder& b, ValueId condition, ValueId x, double other) {
  return b.elementwise(Op::kWhere, {condition, x, b.filled({b.dtype(x), {}}, other)});
}

Dims axes_from(size_t first, size_t rank) {
  require(first <= rank, "the input needs at least {} dimensions", first);
  return Dims(all_axes(rank).from(first));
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

}  // namespace edgewise::onnx
