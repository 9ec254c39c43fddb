// Views as ONNX nodes.
#include "export/onnx/model_builder.h"

namespace edgewise::onnx {
namespace {

Name add_slice(ModelBuilder& m, const Name& x, const Shape& from, const Move& move) {
  Ints starts, ends, axes, steps;
  for (const int64_t axis : all_axes(from.size())) {
    if (move.shape[axis] == from[axis] && move.steps[axis] == 1) continue;
    const int64_t end = move.starts[axis] + move.shape[axis] * move.steps[axis];
    starts.push_back(move.starts[axis]);
    ends.push_back(end < 0 ? INT64_MIN : std::min(end, from[axis]));
    axes.push_back(axis);
    steps.push_back(move.steps[axis]);
  }
  return m.add("Slice", {x, m.list(starts, "starts"), m.list(ends, "ends"), m.list(axes, "axes"),
                         m.list(steps, "steps")});
}

}  // namespace

Name add_move(ModelBuilder& m, const Name& x, const Shape& from, const Move& move) {
  using enum Move::Kind;
  if (move.kind == kSlice) return add_slice(m, x, from, move);
  if (move.kind == kTranspose) return m.add("Transpose", {x}, {{"perm", to_ints(move.order)}});
  return m.add(move.kind == kExpand ? "Expand" : "Reshape", {x, m.list(move.shape, "shape")});
}

Name add_gather(ModelBuilder& m, const Name& flat, const Layout& view, const Shape& to) {
  Ints indices(view.count());
  for (int64_t i = 0; i < std::ssize(indices); ++i) indices[i] = view.at(i);
  return m.add("Gather", {flat, m.constant(Tensor::of_ints(to, indices), "indices")});
}

}  // namespace edgewise::onnx
