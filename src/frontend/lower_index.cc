// Operators that read or write single elements by index, or find their indices by value.

#include "frontend/common.h"
#include "frontend/control_flow.h"
#include "ops/elements.h"
#include "ops/index.h"
#include "ops/selection.h"

namespace edgewise::onnx {
namespace {

/// The slice that `indices` amount to, if they are evenly spaced and each comes equally often.
std::optional<ValueId> gather_as_slice(Builder& b, ValueId x, size_t axis, const Tensor& indices) {
  if (is_open(indices.shape())) return std::nullopt;
  const Size size = b.shape(x)[axis];
  Sizes at = to_sizes(indices.ints());
  for (Size& index : at) {
    if (index < -size || index >= size) checked_index(index, size.typical());  // It throws.
    if (index < 0) index += size;
  }
  const int64_t copies =
      at.empty() ? 1 : std::ranges::find_if(at, [&](Size i) { return i != at[0]; }) - at.begin();
  const Size step = std::ssize(at) > copies ? at[copies] - at[0] : Size(1);
  if (at.empty() || step.is_open() || std::ssize(at) % copies != 0) return std::nullopt;
  for (int64_t i = 0; i < std::ssize(at); ++i) {
    if (at[i] != at[0] + i / copies * step) return std::nullopt;
  }
  Shape shape(b.shape(x).before(axis));
  shape.append(indices.shape());
  shape.append(b.shape(x).from(axis + 1));
  const ValueId slice = b.slice(x, axis, at[0], std::ssize(at) / copies, step);
  return b.reshape(copies > 1 ? repeated(b, slice, axis + 1, copies) : slice, shape);
}

ValueId lower_gather(const Context& c) { return gather(c.b, c.input(0), c.input(1), c.axis(0)); }

ValueId lower_gather_elements(const Context& c) {
  return c.b.add(ops::GatherElements{c.axis(0)}, c.all_inputs());
}

ValueId lower_gather_nd(const Context& c) {
  if (c.integer("batch_dims", 0) == 0 && c.rank(1) > 0 && c.shape(1).back() == 1) {
    return gather(c.b, c.input(0), pick(c.b, c.input(1), c.rank(1) - 1, 0));
  }
  return c.b.add(read_fields<ops::GatherND>(c.attributes()), c.all_inputs());
}

ValueId lower_scatter_elements(const Context& c) {
  Attributes attributes = c.attributes();
  attributes.set("axis", static_cast<int64_t>(c.axis(0)));
  return c.b.add(read_fields<ops::ScatterElements>(attributes), c.all_inputs());
}

ValueId lower_scatter_nd(const Context& c) {
  auto scatter = read_fields(c.attributes(), ops::ScatterND{Op::kAccumulateND});
  if (scatter.reduction == ops::Reduction::kNone) scatter.kind = Op::kScatterND;
  return c.b.add(scatter, c.all_inputs());
}

ValueId lower_tensor_scatter(const Context& c) {
  Builder& b = c.b;
  const size_t axis = c.axis(-2), rank = c.rank(0);
  c.expect_rank(1, rank);
  ValueId places = counting(b, c.shape(1)[axis], axis, rank);
  if (c.has(2)) places = b.elementwise(Op::kAdd, {places, along(b, c.input(2), 0, rank)});
  if (c.choice("mode", {"linear", "circular"}) == "circular") {
    places = b.elementwise(Op::kMod, {places, scalar_of(b, c.shape(0)[axis])});
  }
  return b.add(ops::ScatterElements{axis},
               {c.input(0), b.broadcast(places, c.shape(1)), c.input(1)});
}

ValueId lower_one_hot(const Context& c) {
  Builder& b = c.b;
  const size_t rank = c.rank(0) + 1, axis = checked_axis(c.integer("axis", -1), rank);
  const Size depth = c.size(1);
  const ValueId given = with_new_axis(b, b.cast(c.input(0), DType::kInt64), axis);
  const ValueId wrapped = b.elementwise(Op::kAdd, {given, scalar_of(b, depth)});
  const ValueId index = b.add(Op::kWhere, {b.with_scalar(Op::kLess, given, 0), wrapped, given});
  const ValueId is_hot = b.elementwise(Op::kEqual, {index, counting(b, depth, axis, rank)});
  const ValueId values = b.reshape(c.input(2), {2});
  return b.elementwise(Op::kWhere, {is_hot, pick(b, values, 0, 1), pick(b, values, 0, 0)});
}

ValueId lower_reverse_sequence(const Context& c) {
  Builder& b = c.b;
  const size_t rank = c.rank(0);
  const Dims axes = checked_axes(Dims{c.integer("time_axis", 0), c.integer("batch_axis", 1)}, rank);
  const ValueId steps = counting(b, c.shape(0)[axes[0]], axes[0], rank);
  const ValueId last = b.with_scalar(Op::kSub, along(b, c.input(1), axes[1], rank), 1);
  const ValueId from = b.elementwise(Op::kWhere, {b.elementwise(Op::kLessOrEqual, {steps, last}),
                                                  b.elementwise(Op::kSub, {last, steps}), steps});
  return b.add(ops::GatherElements{static_cast<size_t>(axes[0])},
               {c.input(0), b.broadcast(from, c.shape(0))});
}

/// Input 0 and the attribute "axis". Without that, the input is flattened.
std::pair<ValueId, size_t> data_and_axis(const Context& c) {
  if (c.attributes().has("axis")) return {c.input(0), c.axis(0)};
  return {along(c.b, c.input(0), 0, 1), 0};
}

Outputs lower_top_k(const Context& c) {
  const Size k = c.has(1) ? c.size(1) : Size(c.integer("k"));
  const AsRows rows(c.b, c.input(0), only_axis(c.axis(-1)));
  const ValueId indices = c.b.add(ops::TopIndices{k, c.flag("largest", true)}, {rows.matrix});
  const ValueId values = c.b.add(ops::GatherElements{1}, {rows.matrix, indices});
  return {rows.restore(values), rows.restore(indices)};
}

ValueId lower_non_zero(const Context& c) {
  const ValueId x = c.rank(0) == 0 ? c.b.reshape(c.input(0), {1}) : c.input(0);
  const Outputs found = c.b.add_many(Op::kNonZero, {x});
  deferred(c).trims.push_back({0, 1, found[1]});
  return found[0];
}

Outputs lower_compress(const Context& c) {
  const auto [x, axis] = data_and_axis(c);
  c.expect_rank(1, 1);
  const Size length = min(c.shape(1)[0], c.b.shape(x)[axis]);
  const Outputs found = c.b.add_many(Op::kNonZero, {c.b.slice(c.input(1), 0, 0, length)});
  deferred(c).trims.push_back({0, axis, found[1]});
  return {c.b.add(ops::Gather{axis}, {x, c.b.reshape(found[0], {length})})};
}

Outputs lower_unique(const Context& c) {
  const auto [x, axis] = data_and_axis(c);
  const AsRows columns(c.b, x, only_axis(axis));
  const Outputs found =
      c.b.add_many(ops::Unique{c.flag("sorted", true)}, {c.b.transpose(columns.matrix, {1, 0})});
  deferred(c).trims.push_back({0, axis, found[1]});
  for (const size_t i : {1, 3}) deferred(c).trims.push_back({i, 0, found[1]});
  return {c.b.add(ops::Gather{axis}, {x, found[0]}), found[0], found[2], found[3]};
}

Outputs lower_suppression(const Context& c) {
  const auto threshold = [&](size_t i, double fallback) {
    return c.has_elements(i) ? c.b.reshape(c.input(i), {}) : c.b.filled({}, fallback);
  };
  const Size most = c.has_elements(2) ? c.size(2) : Size(0);
  const Outputs found =
      c.b.add_many(ops::NonMaxSuppression{most, c.flag("center_point_box")},
                   {c.input(0), c.input(1), threshold(3, 0), threshold(4, -HUGE_VAL)});
  deferred(c).trims.push_back({0, 0, found[1]});
  return {found[0]};
}

}  // namespace

ValueId gather(Builder& b, ValueId x, ValueId indices, size_t axis) {
  checked_axis(static_cast<int64_t>(axis), b.type(x).rank());
  const Tensor* known = b.graph().constant(indices);
  const auto slice = known != nullptr ? gather_as_slice(b, x, axis, *known) : std::nullopt;
  return slice ? *slice : b.add(ops::Gather{axis}, {x, indices});
}

Lowerings index_lowerings() {
  return {
      {"Compress", lower_compress, 2, "axis"},
      {"Gather", lower_gather, 2, "axis"},
      {"GatherElements", lower_gather_elements, 2, "axis"},
      {"GatherND", lower_gather_nd, 2, "batch_dims"},
      {"NonMaxSuppression", lower_suppression, 5, "center_point_box"},
      {"NonZero", lower_non_zero},
      {"OneHot", lower_one_hot, 3, "axis"},
      {"ReverseSequence", lower_reverse_sequence, 2, "batch_axis time_axis"},
      {"Scatter", lower_scatter_elements, 3, "axis"},
      {"ScatterElements", lower_scatter_elements, 3, "axis reduction"},
      {"ScatterND", lower_scatter_nd, 3, "reduction"},
      {"TensorScatter", lower_tensor_scatter, 3, "axis mode"},
      {"TopK", lower_top_k, 1, "axis k"},
      // Sorted results will do where any order would.
      {"TopK", lower_top_k, 2, "axis largest sorted", 10},
      {"Unique", lower_unique, 1, "axis sorted"},
  };
}

}  // namespace edgewise::onnx
