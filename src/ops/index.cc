#include "ops/index.h"

#include "ops/elements.h"

namespace edgewise::ops {
namespace {

void expect_indices(const Signature& s) {
  require(!is_float(s.inputs[1].dtype), "the indices must be integers");
}

void reduction_field(Fields f, Reduction& reduction) {
  f.choice("reduction", reduction, {"none", "add", "mul", "max", "min"});
}

template <typename T>
T combined(Reduction reduction, T a, T b) {
  if (reduction == Reduction::kAdd) return a + b;
  if (reduction == Reduction::kMul) return a * b;
  return reduction == Reduction::kMax ? larger_of(a, b) : smaller_of(a, b);
}

/// Combines `count` updates with the elements of y.
void scatter(Reduction reduction, const TensorRef& y, int64_t to, const TensorRef& updates,
             int64_t from, int64_t count) {
  if (reduction == Reduction::kNone) return copy_elements(y, to, updates, from, count);
  for (; count > 0; --count, ++to, ++from) {
    if (is_float(y.dtype)) {
      y.set(to, combined(reduction, y.get(to), updates.get(from)));
    } else if (reduction <= Reduction::kMul || y.dtype == DType::kUint64) {
      y.set_int(to, static_cast<int64_t>(
                        combined<uint64_t>(reduction, y.get_int(to), updates.get_int(from))));
    } else {
      y.set_int(to, combined(reduction, y.get_int(to), updates.get_int(from)));
    }
  }
}

/// The type of the elements that the indices of GatherElements or ScatterElements address.
TensorType addressed_elements(const Signature& s, size_t axis) {
  expect_indices(s);
  s.expect_axis(axis);
  const TensorType &x = s.inputs[0], &indices = s.inputs[1];
  s.expect_rank(1, x.rank());
  for (size_t i = 0; i < x.rank(); ++i) {
    if (i == axis || indices.shape[i] <= x.shape[i]) continue;
    fail("indices of shape {} do not fit data of shape {}", to_string(indices.shape),
         to_string(x.shape));
  }
  return {x.dtype, indices.shape};
}

/// Calls `visit(i, position)` with the position in input 0 that index `i` addresses.
template <typename Visit>
void for_each_element(const Evaluation& e, size_t axis, const Visit& visit) {
  const TensorRef &x = e.inputs[0], &indices = e.inputs[1];
  Dims at(x.rank(), 0);
  for (int64_t i = 0, n = indices.count(); i < n; ++i, advance(at, indices.shape)) {
    int64_t position = 0;
    for (size_t a = 0; a < x.rank(); ++a) {
      const int64_t size = x.shape[a];
      position = position * size + (a == axis ? checked_index(indices.get_int(i), size) : at[a]);
    }
    visit(i, position);
  }
}

/// The type of the slices that the index tuples of GatherND or ScatterND address.
TensorType addressed_slices(const Signature& s, size_t batch_axes) {
  expect_indices(s);
  const Shape &x = s.inputs[0].shape, &indices = s.inputs[1].shape;
  require(batch_axes < indices.size() && batch_axes + indices.back() <= x.size() &&
              agree(Shape(x.before(batch_axes)), Shape(indices.before(batch_axes))),
          "the indices do not fit the data");
  Shape shape(indices.before(indices.size() - 1));
  shape.append(x.from(batch_axes + indices.back()));
  return {s.inputs[0].dtype, shape};
}

/// Calls `visit(start, position, length)` for each slice: where it starts among the slices, and
/// where in input 0.
template <typename Visit>
void for_each_slice(const Evaluation& e, size_t batch_axes, const Visit& visit) {
  const TensorRef &x = e.inputs[0], &indices = e.inputs[1];
  const int64_t depth = indices.shape.back();
  const int64_t length = element_count(x.shape.from(batch_axes + depth));
  const std::span<const Size> tuples = indices.shape.before(indices.rank() - 1);
  const int64_t per_item = element_count(tuples.subspan(batch_axes));
  for (int64_t i = 0, n = element_count(tuples); i < n; ++i) {
    int64_t row = i / per_item;
    for (int64_t j = 0; j < depth; ++j) {
      const int64_t size = x.shape[batch_axes + j];
      row = row * size + checked_index(indices.get_int(i * depth + j), size);
    }
    visit(i * length, row * length, length);
  }
}

}  // namespace

TensorTypes Gather::infer(const Signature& s) const {
  s.expect_inputs(2);
  expect_indices(s);
  s.expect_axis(axis);
  Shape shape(s.inputs[0].shape.before(axis));
  shape.append(s.inputs[1].shape);
  shape.append(s.inputs[0].shape.from(axis + 1));
  return {{s.inputs[0].dtype, shape}};
}

void Gather::evaluate(const Evaluation& e) const {
  const TensorRef &x = e.inputs[0], &indices = e.inputs[1];
  const int64_t size = x.shape[axis];
  const int64_t length = element_count(x.shape.from(axis + 1));
  const int64_t count = indices.count();
  for (int64_t row = 0, rows = element_count(x.shape.before(axis)); row < rows; ++row) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t index = checked_index(indices.get_int(i), size);
      copy_elements(e.outputs[0], (row * count + i) * length, x, (row * size + index) * length,
                    length);
    }
  }
}

Regions Gather::regions(Types inputs) const {
  const size_t rank = inputs[0].rank(), indices = inputs[1].rank();
  return {extended(same_axes(axis), 1, axis + indices, rank - axis - 1),
          extended({}, 0, axis, indices)};
}

TensorTypes GatherElements::infer(const Signature& s) const {
  s.expect_inputs(2);
  return {addressed_elements(s, axis)};
}

void GatherElements::evaluate(const Evaluation& e) const {
  for_each_element(e, axis, [&](int64_t i, int64_t from) {
    copy_elements(e.outputs[0], i, e.inputs[0], from, 1);
  });
}

Regions GatherElements::regions(Types inputs) const {
  return {same_axes(inputs[0].rank(), axis), same_axes(inputs[0].rank())};
}

TensorTypes GatherND::infer(const Signature& s) const {
  s.expect_inputs(2);
  return {addressed_slices(s, batch_dims)};
}

void GatherND::evaluate(const Evaluation& e) const {
  for_each_slice(e, batch_dims, [&](int64_t start, int64_t from, int64_t length) {
    copy_elements(e.outputs[0], start, e.inputs[0], from, length);
  });
}

Regions GatherND::regions(Types inputs) const {
  const size_t depth = inputs[1].shape.back(), tuples = inputs[1].rank() - 1;
  return {extended(same_axes(batch_dims), depth, tuples, inputs[0].rank() - batch_dims - depth),
          same_axes(tuples)};
}

void ScatterElements::fields(Fields f) { f("axis", axis), reduction_field(f, reduction); }

TensorTypes ScatterElements::infer(const Signature& s) const {
  s.expect_inputs(3);
  s.expect_type(2, addressed_elements(s, axis));
  return {s.inputs[0]};
}

void ScatterElements::evaluate(const Evaluation& e) const {
  const TensorRef& y = e.outputs[0];
  copy_elements(y, 0, e.inputs[0], 0, y.count());
  for_each_element(e, axis,
                   [&](int64_t i, int64_t to) { scatter(reduction, y, to, e.inputs[2], i, 1); });
}

Regions ScatterElements::regions(Types inputs) const {
  const size_t rank = inputs[0].rank();
  return {same_axes(rank), same_axes(rank, axis), same_axes(rank, axis)};
}

void ScatterND::fields(Fields f) {
  if (kind == Op::kAccumulateND) reduction_field(f, reduction);
}

TensorTypes ScatterND::infer(const Signature& s) const {
  s.expect_inputs(3);
  s.expect_type(2, addressed_slices(s, 0));
  require(kind == Op::kAccumulateND || reduction == Reduction::kNone, "it cannot have a reduction");
  return {s.inputs[0]};
}

void ScatterND::evaluate(const Evaluation& e) const {
  const TensorRef& y = e.outputs[0];
  copy_elements(y, 0, e.inputs[0], 0, y.count());
  for_each_slice(e, 0, [&](int64_t start, int64_t to, int64_t length) {
    scatter(reduction, y, to, e.inputs[2], start, length);
  });
}

Regions ScatterND::regions(Types inputs) const {
  const size_t rank = inputs[0].rank(), depth = inputs[1].shape.back();
  return {same_axes(rank), {}, extended({}, inputs[1].rank() - 1, depth, rank - depth)};
}

}  // namespace edgewise::ops
