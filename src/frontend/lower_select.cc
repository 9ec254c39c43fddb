// Operators that choose elements by their values.
#include <cmath>

#include "frontend/spelling.h"
#include "ops/index.h"
#include "ops/selection.h"

namespace edgewise::onnx {
namespace {

/// Keeps the first `count` entries along `axis` of output `i`.
void trim(const Site& s, Outputs& outputs, size_t i, size_t axis, ValueId count) {
  if (const Tensor* known = s.b.graph().constant(count)) {
    outputs[i] = s.b.slice(outputs[i], axis, 0, known->get_int(0));
  } else if (i < s.node.outputs.size()) {
    require(s.trims != nullptr, "the size of its output depends on the data");
    s.trims->push_back({i, axis, count});
  }
}

/// Input 0 and the attribute "axis". Without that, the input is flattened.
std::pair<ValueId, size_t> data_and_axis(const Site& s) {
  if (s.attributes().has("axis")) return {s.input(0), s.axis(0)};
  return {along(s.b, s.input(0), 0, 1), 0};
}

ValueId gather(Builder& b, ValueId x, size_t axis, ValueId indices) {
  return b.add(ops::Gather{axis}, {x, indices});
}

Outputs lower_top_k(const Site& s) {
  const int64_t k = s.has(1) ? known_integer(s, 1) : s.attributes().integer("k");
  const AsRows rows(s.b, s.input(0), {static_cast<int64_t>(s.axis(-1))});
  const ValueId indices = s.b.add(ops::TopIndices{k, s.flag("largest", true)}, {rows.matrix});
  const ValueId values = s.b.add(ops::GatherElements{1}, {rows.matrix, indices});
  return {rows.restore(values), rows.restore(indices)};
}

Outputs lower_non_zero(const Site& s) {
  const ValueId x = s.rank(0) == 0 ? s.b.reshape(s.input(0), {1}) : s.input(0);
  const Outputs found = s.b.add_many(Op::kNonZero, {x});
  Outputs outputs = {found[0]};
  trim(s, outputs, 0, 1, found[1]);
  return outputs;
}

Outputs lower_compress(const Site& s) {
  const auto [x, axis] = data_and_axis(s);
  expect_rank(s, 1, 1);
  const int64_t length = std::min(s.shape(1)[0], s.b.shape(x)[axis]);
  const Outputs found = s.b.add_many(Op::kNonZero, {s.b.slice(s.input(1), 0, 0, length)});
  Outputs outputs = {gather(s.b, x, axis, s.b.reshape(found[0], {length}))};
  trim(s, outputs, 0, axis, found[1]);
  return outputs;
}

Outputs lower_unique(const Site& s) {
  const auto [x, axis] = data_and_axis(s);
  const AsRows columns(s.b, x, {static_cast<int64_t>(axis)});
  const Outputs found =
      s.b.add_many(ops::Unique{s.flag("sorted", true)}, {s.b.transpose(columns.matrix, {1, 0})});
  Outputs outputs = {gather(s.b, x, axis, found[0]), found[0], found[2], found[3]};
  trim(s, outputs, 0, axis, found[1]);
  for (const size_t i : {1, 3}) trim(s, outputs, i, 0, found[1]);
  return outputs;
}

Outputs lower_suppression(const Site& s) {
  const auto is_given = [&](size_t i) { return s.has(i) && element_count(s.shape(i)) > 0; };
  const auto threshold = [&](size_t i, double fallback) {
    return is_given(i) ? s.b.reshape(s.input(i), {}) : s.b.filled({}, fallback);
  };
  const Outputs found = s.b.add_many(
      ops::NonMaxSuppression{is_given(2) ? known_integer(s, 2) : 0, s.flag("center_point_box")},
      {s.input(0), s.input(1), threshold(3, 0), threshold(4, -HUGE_VAL)});
  Outputs outputs = {found[0]};
  trim(s, outputs, 0, 0, found[1]);
  return outputs;
}

}  // namespace

std::span<const Lowering> select_lowerings() {
  static const Lowering table[] = {
      {"Compress", lower_compress}, {"NonMaxSuppression", lower_suppression},
      {"NonZero", lower_non_zero},  {"TopK", lower_top_k},
      {"Unique", lower_unique},
  };
  return table;
}

}  // namespace edgewise::onnx
