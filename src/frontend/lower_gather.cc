// Operators that read or write single elements by index.
#include "frontend/spelling.h"
#include "ops/elements.h"
#include "ops/index.h"

namespace edgewise::onnx {
namespace {

/// The slice that `indices` spell, if they are evenly spaced.
std::optional<ValueId> gather_as_slice(Builder& b, ValueId x, size_t axis, const Tensor& indices) {
  const int64_t size = b.shape(x)[axis];
  Ints at = indices.ints();
  for (int64_t& index : at) index = checked_index(index, size);
  const int64_t step = at.size() > 1 ? at[1] - at[0] : 1;
  const auto is_uneven = [&](int64_t first, int64_t second) { return second - first != step; };
  if (at.empty() || std::ranges::adjacent_find(at, is_uneven) != at.end()) return std::nullopt;
  Shape shape(b.shape(x).before(axis));
  shape.append(indices.shape());
  shape.append(b.shape(x).from(axis + 1));
  return b.reshape(b.slice(x, axis, at[0], std::ssize(at), step), shape);
}

Outputs lower_gather(const Site& s) {
  const size_t axis = s.axis(0);
  if (const Tensor* indices = s.b.graph().constant(s.input(1))) {
    if (const auto slice = gather_as_slice(s.b, s.input(0), axis, *indices)) return {*slice};
  }
  return {s.b.add(ops::Gather{axis}, {s.input(0), s.input(1)})};
}

Outputs lower_gather_elements(const Site& s) {
  return {s.b.add(ops::GatherElements{s.axis(0)}, s.all_inputs())};
}

Outputs lower_gather_nd(const Site& s) {
  const int64_t batch_axes = s.attributes().integer("batch_dims", 0);
  if (batch_axes == 0 && s.rank(1) > 0 && s.shape(1).back() == 1) {
    return {spell(s.b, "Gather", {s.input(0), pick(s.b, s.input(1), s.rank(1) - 1, 0)})};
  }
  return {s.b.add(read_fields<ops::GatherND>(s.attributes()), s.all_inputs())};
}

Outputs lower_scatter_elements(const Site& s) {
  Attributes attributes = s.attributes();
  attributes.set("axis", static_cast<int64_t>(s.axis(0)));
  return {s.b.add(read_fields<ops::ScatterElements>(attributes), s.all_inputs())};
}

Outputs lower_scatter_nd(const Site& s) {
  auto scatter = read_fields(s.attributes(), ops::ScatterND{Op::kAccumulateND});
  if (scatter.reduction == ops::Reduction::kNone) scatter.kind = Op::kScatterND;
  return {s.b.add(scatter, s.all_inputs())};
}

Outputs lower_tensor_scatter(const Site& s) {
  Builder& b = s.b;
  const size_t axis = s.axis(-2), rank = s.rank(0);
  const std::string_view mode = s.attributes().text("mode", "linear");
  require(mode == "linear" || mode == "circular", "mode '{}' is unknown", mode);
  expect_rank(s, 1, rank);
  ValueId places = counting(b, s.shape(1)[axis], axis, rank);
  if (s.has(2)) places = b.elementwise(Op::kAdd, {places, along(b, s.input(2), 0, rank)});
  if (mode == "circular") {
    places = b.with_scalar(Op::kMod, places, static_cast<double>(s.shape(0)[axis]));
  }
  return {
      b.add(ops::ScatterElements{axis}, {s.input(0), b.broadcast(places, s.shape(1)), s.input(1)})};
}

Outputs lower_one_hot(const Site& s) {
  Builder& b = s.b;
  const size_t rank = s.rank(0) + 1, axis = checked_axis(s.attributes().integer("axis", -1), rank);
  const int64_t depth = known_integer(s, 1);
  const ValueId given = with_new_axis(b, b.cast(s.input(0), DType::kInt64), axis);
  const ValueId wrapped = b.with_scalar(Op::kAdd, given, static_cast<double>(depth));
  const ValueId index = b.add(Op::kWhere, {b.with_scalar(Op::kLess, given, 0), wrapped, given});
  const ValueId is_hot = b.elementwise(Op::kEqual, {index, counting(b, depth, axis, rank)});
  const ValueId values = b.reshape(s.input(2), {2});
  return {b.elementwise(Op::kWhere, {is_hot, pick(b, values, 0, 1), pick(b, values, 0, 0)})};
}

Outputs lower_reverse_sequence(const Site& s) {
  Builder& b = s.b;
  const size_t rank = s.rank(0);
  const Dims axes = checked_axes(
      Dims{s.attributes().integer("time_axis", 0), s.attributes().integer("batch_axis", 1)}, rank);
  const ValueId steps = counting(b, s.shape(0)[axes[0]], axes[0], rank);
  const ValueId last = b.with_scalar(Op::kSub, along(b, s.input(1), axes[1], rank), 1);
  const ValueId from = b.elementwise(Op::kWhere, {b.elementwise(Op::kLessOrEqual, {steps, last}),
                                                  b.elementwise(Op::kSub, {last, steps}), steps});
  return {b.add(ops::GatherElements{static_cast<size_t>(axes[0])},
                {s.input(0), b.broadcast(from, s.shape(0))})};
}

}  // namespace

std::span<const Lowering> gather_lowerings() {
  static const Lowering table[] = {
      {"Gather", lower_gather},
      {"GatherElements", lower_gather_elements},
      {"GatherND", lower_gather_nd},
      {"OneHot", lower_one_hot},
      {"ReverseSequence", lower_reverse_sequence},
      {"Scatter", lower_scatter_elements},
      {"ScatterElements", lower_scatter_elements},
      {"ScatterND", lower_scatter_nd},
      {"TensorScatter", lower_tensor_scatter},
  };
  return table;
}

}  // namespace edgewise::onnx
