#include "ops/movement.h"

#include "base/strided_copy.h"
#include "ops/elements.h"

namespace edgewise {
namespace ops {

void View::fields(Fields f) {
  Sizes modes = flatten_modes(layout);
  Size offset = layout.offset();
  f("shape", shape), f("modes", modes), f("offset", offset);
  if (f.reads()) layout = checked_open_layout(modes, offset, shape, kMaxElements);
  if (f.size_change() != nullptr) layout = with_sizes(layout, *f.size_change());
}

TensorTypes View::infer(const Signature& s) const {
  const TensorType& x = s.only_input();
  // No file holds an open view. The steps that read through one are checked at each size.
  if (!layout.is_open() && !is_open(shape) && !is_open(x.shape)) {
    checked_layout(to_ints(flatten_modes(layout)), layout.offset(), element_count(shape),
                   x.count());
  }
  return {{x.dtype, shape}};
}

void View::evaluate(const Evaluation& e) const {
  for (int64_t i = 0, n = layout.count(); i < n; ++i) {
    copy_elements(e.outputs[0], i, e.inputs[0], layout.at(i), 1);
  }
}

void Copy::evaluate(const Evaluation& e) const {
  copy_elements(e.outputs[0], 0, e.inputs[0], 0, e.inputs[0].count());
}

TensorTypes Concat::infer(const Signature& s) const {
  s.expect_inputs(1, SIZE_MAX);
  s.expect_axis(axis);
  TensorType result = s.inputs[0];
  for (size_t i = 1; i < s.inputs.size(); ++i) {
    s.expect_rank(i, result.rank());
    TensorType expected = result;
    expected.shape[axis] = s.inputs[i].shape[axis];
    s.expect_type(i, expected);
    result.shape[axis] += expected.shape[axis];
  }
  return {result};
}

void Concat::evaluate(const Evaluation& e) const {
  int64_t written = 0;
  for (int64_t row = 0, rows = element_count(e.outputs[0].shape.before(axis)); row < rows; ++row) {
    for (const TensorRef& input : e.inputs) {
      const int64_t length = element_count(input.shape.from(axis));
      copy_elements(e.outputs[0], written, input, row * length, length);
      written += length;
    }
  }
}

TensorTypes Pad::infer(const Signature& s) const {
  s.expect_inputs(2);
  TensorType result = s.inputs[0];
  s.expect_type(1, {result.dtype, {}});
  require(pads.size() == 2 * result.rank(), "it needs two pads for each dimension");
  for (size_t i = 0; i < pads.size(); ++i) {
    require(pads[i] >= 0 && pads[i] <= kMaxElements, "pad {} is out of range", pads[i]);
    result.shape[i % result.rank()] += pads[i];
  }
  return {result};
}

void Pad::evaluate(const Evaluation& e) const {
  const TensorRef &x = e.inputs[0], &y = e.outputs[0];
  for (int64_t i = 0, n = y.count(); i < n; ++i) copy_elements(y, i, e.inputs[1], 0, 1);
  const Dims strides = row_major_strides(y.shape);
  int64_t offset = 0;
  for (size_t axis = 0; axis < y.rank(); ++axis) offset += pads[axis] * strides[axis];
  copy_strided(y.data, Layout::strided(x.shape, strides, offset), x.data,
               Layout::identity(x.count()), size_of(x.dtype));
}

Regions Pad::regions(Types inputs) const {
  Region region = same_axes(inputs[0].rank());
  for (size_t axis = 0; axis < region.size(); ++axis) {
    region[axis].slide = {.pad_before = pads[axis], .pad_after = pads[region.size() + axis]};
  }
  return {region};
}

}  // namespace ops

Layout checked_layout(std::span<const int64_t> modes, int64_t offset, int64_t count,
                      int64_t limit) {
  // Bounding each number first keeps the arithmetic on them from overflowing.
  Modes pairs;
  for (size_t i = 0; i + 1 < modes.size(); i += 2) pairs.push_back({modes[i], modes[i + 1]});
  InlineVector<int64_t, kMaxModes> extents;
  bool valid = modes.size() % 2 == 0 && offset >= 0 && offset <= limit;
  for (const Mode& mode : pairs) {
    extents.push_back(mode.extent);
    const int64_t longest = mode.extent > 1 ? limit / (mode.extent - 1) : Size(limit + 1);
    valid = valid && mode.stride >= -longest && mode.stride <= longest;
  }
  require(valid && element_count(extents) == count, "a layout does not fit its tensor");
  const Layout layout(pairs, offset);
  require(count == 0 || (layout.first_position() >= 0 && layout.end_position() <= limit),
          "a layout reaches outside its tensor");
  return layout;
}

Layout checked_open_layout(std::span<const Size> modes, Size offset, const Shape& shape,
                           int64_t limit) {
  Layout fixed =
      checked_layout(typical(modes), offset.typical(), element_count(typical(shape)), limit);
  if (!is_open(modes) && !offset.is_open()) return fixed;
  Modes open;
  for (size_t i = 0; i < modes.size(); i += 2) open.push_back({modes[i], modes[i + 1]});
  return Layout(open, offset);
}

Sizes flatten_modes(const Layout& layout) {
  Sizes numbers;
  for (const Mode& mode : layout.modes()) numbers.insert(numbers.end(), {mode.extent, mode.stride});
  return numbers;
}

}  // namespace edgewise
