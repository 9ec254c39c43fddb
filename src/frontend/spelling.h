// Phrases that many lowerings use.
#pragma once

#include "frontend/lowering.h"

namespace edgewise::onnx {

using Operands = std::vector<std::optional<ValueId>>;

/// The first `outputs` results of another ONNX operator, in its latest version.
Outputs spell_all(Builder& b, std::string_view op, const Operands& operands, Attributes attributes,
                  size_t outputs);
ValueId spell(Builder& b, std::string_view op, const Operands& operands,
              Attributes attributes = {});

inline std::optional<ValueId> optional_input(const Site& s, size_t i) {
  return s.has(i) ? s.inputs[i] : std::nullopt;
}
/// Throws unless input `i` has `rank` dimensions.
void expect_rank(const Site& s, size_t i, size_t rank);
/// Throws unless input `i` is absent or has this shape.
void expect_shape(const Site& s, size_t i, const Shape& shape);
/// Throws if the node has the attribute `name`, which repeats a size, with another value.
void expect_stated(const Site& s, std::string_view name, int64_t actual);
/// The one number in a known input.
int64_t known_integer(const Site& s, size_t i);
double known_real(const Site& s, size_t i);
/// An attribute that names an element type.
DType dtype_attribute(const Site& s, std::string_view name, DType fallback);

/// A tensor of zeros to fill in at compile time. Throws if it is too large for that.
Tensor new_table(const TensorType& type);
/// 0, 1, ..., count - 1 as int64, shaped to run along `axis` of `rank` dimensions.
ValueId counting(Builder& b, int64_t count, size_t axis = 0, size_t rank = 1);
/// The elements of `x`, shaped to run along `axis` of `rank` dimensions.
ValueId along(Builder& b, ValueId x, size_t axis, size_t rank);
/// Cuts `axis` to `size`, or fills it up with zeros at its end.
ValueId fit_axis(Builder& b, ValueId x, size_t axis, int64_t size);
/// Element `index` of `axis`, without that axis.
ValueId pick(Builder& b, ValueId x, size_t axis, int64_t index);
ValueId with_new_axis(Builder& b, ValueId x, size_t axis);
ValueId reversed(Builder& b, ValueId x, size_t axis);

inline ValueId square(Builder& b, ValueId x) { return b.add(Op::kMul, {x, x}); }
inline ValueId magnitude(Builder& b, ValueId x) { return b.activate(x, {Op::kAbs}); }
inline ValueId square_root(Builder& b, ValueId x) { return b.activate(x, {Op::kSqrt}); }

/// `x` where `condition` holds, and `other` elsewhere.
ValueId where_else(Builder& b, ValueId condition, ValueId x, double other);
/// first, first + 1, ..., rank - 1.
Dims axes_from(size_t first, size_t rank);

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
