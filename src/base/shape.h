#pragma once

#include "base/inline_vector.h"
#include "edgewise/tensor.h"

namespace edgewise {

inline constexpr size_t kMaxRank = 12;
inline constexpr int64_t kMaxElements = int64_t{1} << 36;

/// One number per axis: sizes, strides or a permutation.
using Dims = InlineVector<int64_t, kMaxRank>;
using Shape = Dims;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

/// Throws if a size is negative or the product passes kMaxElements.
int64_t element_count(std::span<const int64_t> shape);

Dims row_major_strides(const Shape& shape);

/// 0, 1, ..., rank - 1.
Dims all_axes(size_t rank);

/// The axis order N, spatial..., C of a tensor whose axes are N, C, spatial....
Dims channels_last_order(size_t rank);

/// result[i] = dims[order[i]].
Dims permuted(const Dims& dims, const Dims& order);
Dims inverse_permutation(const Dims& order);

/// Steps `index` to the next position in row-major order; false once it has wrapped to zero.
bool advance(Dims& index, const Shape& shape);

/// "[1,3,?,?]", with "?" for a dynamic size.
std::string to_string(std::span<const int64_t> shape);

struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;

  int64_t count() const { return element_count(shape); }
  int64_t bytes() const { return count() * static_cast<int64_t>(size_of(dtype)); }
  size_t rank() const { return shape.size(); }
  bool operator==(const TensorType&) const = default;
};

/// "float32[1,3]".
std::string to_string(const TensorType& type);

}  // namespace edgewise
