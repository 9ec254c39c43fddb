// The helpers that several families of lowerings share.
#pragma once

#include "frontend/lowering.h"

namespace edgewise::onnx {

/// The contents of `x`, which fixes the open sizes that they are. Throws ValueNeeded if they take a
/// run to compute.
Tensor known_value(const Builder& b, ValueId x);
/// Counts a negative axis from the end. Throws if it is out of range.
size_t checked_axis(int64_t axis, size_t rank);
/// The same for a list, which must not repeat an axis.
Dims checked_axes(std::span<const int64_t> axes, size_t rank);
inline Dims only_axis(size_t axis) { return {static_cast<int64_t>(axis)}; }
/// first, first + 1, ..., rank - 1.
Dims axes_from(size_t first, size_t rank);

/// A tensor of zeros to fill in at compile time. Throws if it is too large for that.
Tensor new_table(const TensorType& type);
/// A constant with `element(i)` at each row-major index i. It asks for them in order.
ValueId tabulate(Builder& b, const TensorType& type, const std::function<double(int64_t)>& element);
/// 0, 1, ..., count - 1 as int64, shaped to run along `axis` of `rank` dimensions.
ValueId counting(Builder& b, Size count, size_t axis = 0, size_t rank = 1);
/// A scalar that holds `size`.
inline ValueId scalar_of(Builder& b, Size size, DType dtype = DType::kInt64) {
  return b.sizes({dtype, {}}, {size});
}
/// The elements of `x`, shaped to run along `axis` of `rank` dimensions.
ValueId along(Builder& b, ValueId x, size_t axis, size_t rank);
/// Cuts `axis` to `size`, or fills it up with zeros at its end.
ValueId fit_axis(Builder& b, ValueId x, size_t axis, Size size);
/// Element `index` of `axis`, without that axis.
ValueId pick(Builder& b, ValueId x, size_t axis, Size index);
ValueId with_new_axis(Builder& b, ValueId x, size_t axis);
ValueId reversed(Builder& b, ValueId x, size_t axis);
/// [the axes before `axis`, `count` copies, the other axes].
ValueId repeated(Builder& b, ValueId x, size_t axis, Size count);

inline ValueId square(Builder& b, ValueId x) { return b.add(Op::kMul, {x, x}); }
inline ValueId magnitude(Builder& b, ValueId x) { return b.activate(x, {Op::kAbs}); }
inline ValueId square_root(Builder& b, ValueId x) { return b.activate(x, {Op::kSqrt}); }

/// `x` where `condition` holds, and `other` elsewhere.
inline ValueId where_else(Builder& b, ValueId condition, ValueId x, double other) {
  return b.elementwise(Op::kWhere, {condition, x, b.filled({b.dtype(x), {}}, other)});
}
/// `x` plus input `i`, if that is given.
inline ValueId plus_input(const Context& c, ValueId x, size_t i) {
  return c.has(i) ? c.b.elementwise(Op::kAdd, {x, c.input(i)}) : x;
}
/// `x` after the ONNX operator that the attribute "activation" of a fused operator names, if any.
ValueId with_named_activation(const Context& c, ValueId x, const Attributes& parameters);
/// Applies a reduction primitive along `axes`, which keep size 1.
ValueId reduce(Builder& b, const Op& op, ValueId x, const Dims& axes);
/// ONNX's Gather, which becomes a slice if it can.
ValueId gather(Builder& b, ValueId x, ValueId indices, size_t axis = 0);
/// NumPy's matmul.
ValueId matmul(Builder& b, ValueId left, ValueId right);

/// From [batch, tokens, heads * depth] to [batch, heads, tokens, depth], and back.
ValueId split_heads(Builder& b, ValueId x, int64_t heads);
ValueId join_heads(Builder& b, ValueId x);

/// The node's window, with auto_pad turned into pads.
Window resolved_window(const Context& c, const Dims& kernel_shape, bool transposed = false);
/// Adds a convolution or a pool. One spatial axis becomes two, so that the 2-D kernels serve it.
ValueId add_windowed(Builder& b, const Op& op, std::vector<ValueId> inputs, Window window);
/// A convolution's weights, with their first axis split into groups.
ValueId grouped_weights(const Context& c);

/// A tensor viewed as a matrix whose rows run along the given axes.
class AsRows {
 public:
  AsRows(Builder& b, ValueId x, Dims axes);

  /// Views a matrix as the original tensor. Along a single axis, its rows may have a new length.
  ValueId restore(ValueId rows) const;

  ValueId matrix;

 private:
  Builder& b_;
  Dims order_;
  Shape moved_;
};

}  // namespace edgewise::onnx
