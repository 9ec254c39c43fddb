#pragma once

#include <functional>

#include "base/inline_vector.h"
#include "base/size.h"
#include "edgewise/tensor.h"

namespace edgewise {

inline constexpr size_t kMaxRank = 12;
inline constexpr int64_t kMaxElements = int64_t{1} << 36;

/// One number per axis, such as an index or a permutation.
using Dims = InlineVector<int64_t, kMaxRank>;
/// One size or stride per axis.
using Shape = InlineVector<Size, kMaxRank>;
using Sizes = std::vector<Size>;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }
template <typename A, typename B>
requires SizeOperands<A, B> Size ceil_div(A a, B b) { return (a + b - 1) / b; }

/// Throws if a size is negative or the product passes kMaxElements.
int64_t element_count(std::span<const int64_t> shape);
Size element_count(std::span<const Size> shape);

bool is_open(std::span<const Size> sizes);
/// Fixes the open ones among them to their typical values.
inline void fix(std::span<const Size> sizes) {
  for (const Size size : sizes) static_cast<void>(int64_t{size});
}
/// See Size::typical().
std::vector<int64_t> typical(std::span<const Size> sizes);
/// With `change` applied to each of its sizes.
template <typename Change>
Shape with_sizes(Shape shape, const Change& change) {
  for (Size& size : shape) size = std::invoke(change, size);
  return shape;
}
/// As agree(), for each axis.
bool agree(const Shape& a, const Shape& b);

Shape row_major_strides(const Shape& shape);

/// 0, 1, ..., rank - 1.
Dims all_axes(size_t rank);

/// The axis order N, spatial..., C of a tensor whose axes are N, C, spatial....
Dims channels_last_order(size_t rank);

/// result[i] = dims[order[i]].
template <typename T = int64_t>
InlineVector<T, kMaxRank> permuted(const InlineVector<T, kMaxRank>& dims, const Dims& order) {
  InlineVector<T, kMaxRank> result;
  for (const int64_t axis : order) result.push_back(dims[axis]);
  return result;
}
Dims inverse_permutation(const Dims& order);

/// Steps `index` to the next position in row-major order; false once it has wrapped to zero.
bool advance(Dims& index, const Shape& shape);

/// "[1,3,?,?]", with "?" for a dynamic size.
std::string to_string(std::span<const int64_t> shape);
inline std::string to_string(std::span<const Size> shape) { return to_string(typical(shape)); }

struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;

  Size count() const { return element_count(shape); }
  Size bytes() const { return count() * size_of(dtype); }
  size_t rank() const { return shape.size(); }
  bool operator==(const TensorType&) const = default;
};

inline bool agree(const TensorType& a, const TensorType& b) {
  return a.dtype == b.dtype && agree(a.shape, b.shape);
}

/// "float32[1,3]".
std::string to_string(const TensorType& type);

}  // namespace edgewise
