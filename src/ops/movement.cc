// Primitives that move elements without looking at them.
#include "base/strided_copy.h"
#include "ops/index.h"
#include "ops/movement.h"

namespace edgewise {
namespace {

std::vector<TensorType> infer_view(const Signature& s) {
  s.expect_inputs(1);
  const TensorType result{s.inputs[0].dtype, s.attributes.dims("shape")};
  checked_layout(s.attributes.ints("modes"), s.attributes.integer("offset"), result.count(),
                 s.inputs[0].count());
  return {result};
}

void evaluate_view(const Evaluation& e) {
  const Layout view = view_of(e.attributes);
  for (int64_t i = 0, n = view.count(); i < n; ++i) {
    copy_elements(e.outputs[0], i, e.inputs[0], view.at(i), 1);
  }
}

std::vector<TensorType> infer_copy(const Signature& s) {
  s.expect_inputs(1);
  return {s.inputs[0]};
}

void evaluate_copy(const Evaluation& e) {
  copy_elements(e.outputs[0], 0, e.inputs[0], 0, e.inputs[0].count());
}

std::vector<TensorType> infer_concat(const Signature& s) {
  s.expect_inputs(1, SIZE_MAX);
  const size_t axis = axis_of(s);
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

void evaluate_concat(const Evaluation& e) {
  const size_t axis = e.attributes.integer("axis");
  int64_t written = 0;
  for (int64_t row = 0, rows = element_count(e.outputs[0].shape.before(axis)); row < rows; ++row) {
    for (const TensorRef& input : e.inputs) {
      const int64_t length = element_count(input.shape.from(axis));
      copy_elements(e.outputs[0], written, input, row * length, length);
      written += length;
    }
  }
}

/// Pad(x, value) adds `pads` copies of a scalar: first before each axis, then after each.
std::vector<TensorType> infer_pad(const Signature& s) {
  s.expect_inputs(2);
  TensorType result = s.inputs[0];
  s.expect_type(1, {result.dtype, {}});
  const Ints& pads = s.attributes.ints("pads");
  require(pads.size() == 2 * result.rank(), "it needs two pads for each dimension");
  for (size_t i = 0; i < pads.size(); ++i) {
    require(pads[i] >= 0 && pads[i] <= kMaxElements, "pad {} is out of range", pads[i]);
    result.shape[i % result.rank()] += pads[i];
  }
  return {result};
}

void evaluate_pad(const Evaluation& e) {
  const TensorRef &x = e.inputs[0], &y = e.outputs[0];
  const Ints& pads = e.attributes.ints("pads");
  for (int64_t i = 0, n = y.count(); i < n; ++i) copy_elements(y, i, e.inputs[1], 0, 1);
  const Dims strides = row_major_strides(y.shape);
  int64_t offset = 0;
  for (size_t axis = 0; axis < y.rank(); ++axis) offset += pads[axis] * strides[axis];
  copy_strided(y.data, Layout::strided(x.shape, strides, offset), x.data,
               Layout::identity(x.count()), size_of(x.dtype));
}

}  // namespace

std::span<const Op> movement_ops() {
  static const Op table[] = {
      {"Concat", AxisRule::kOther, infer_concat, evaluate_concat},
      {"Copy", AxisRule::kOther, infer_copy, evaluate_copy},
      {"Pad", AxisRule::kOther, infer_pad, evaluate_pad},
      {"View", AxisRule::kOther, infer_view, evaluate_view},
  };
  return table;
}

}  // namespace edgewise
