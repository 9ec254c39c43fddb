// Addresses, copies and compares the elements of tensors.
#pragma once

#include <cmath>
#include <cstring>

#include "base/tensor.h"

namespace edgewise {

/// Counts negative indices from the end, and refuses those that are outside.
inline int64_t checked_index(int64_t index, int64_t size) {
  if (index < -size || index >= size) {
    fail("index {} is out of range for a dimension of size {}", index, size);
  }
  return index < 0 ? index + size : index;
}

inline void copy_elements(const TensorRef& to, int64_t to_index, const TensorRef& from,
                          int64_t from_index, int64_t count) {
  if (count == 0) return;
  std::memcpy(to.address(to_index), from.address(from_index), count * size_of(to.dtype));
}

// A NaN on either side gives NaN.
template <typename T>
T larger_of(T a, T b) {
  return a > b || std::isnan(static_cast<double>(a)) ? a : b;
}
template <typename T>
T smaller_of(T a, T b) {
  return a < b || std::isnan(static_cast<double>(a)) ? a : b;
}

/// x[a] < x[b], exactly for every element type.
inline bool is_less(const TensorRef& x, int64_t a, int64_t b) {
  if (x.dtype == DType::kInt64) return x.get_int(a) < x.get_int(b);
  if (x.dtype != DType::kUint64) return x.get(a) < x.get(b);
  return static_cast<uint64_t>(x.get_int(a)) < static_cast<uint64_t>(x.get_int(b));
}

/// The same as an order for sorting, in which NaN is the largest value.
inline bool sorts_before(const TensorRef& x, int64_t a, int64_t b) {
  return is_less(x, a, b) || (std::isnan(x.get(b)) && !std::isnan(x.get(a)));
}

/// Whether every stored element of a float32 tensor is smaller than `limit` in magnitude. A NaN is
/// not.
inline bool is_below(const Tensor& tensor, float limit) {
  if (tensor.count() == 0) return true;
  const Layout& layout = tensor.layout();
  uint32_t exceeds = 0;  // Unlike a bool or an early return, this lets the loop be vectorized.
  for (int64_t i = layout.first_position(), end = layout.end_position(); i < end; ++i) {
    float value;
    std::memcpy(&value, tensor.storage() + i * sizeof(float), sizeof(value));
    exceeds |= static_cast<uint32_t>(!(std::abs(value) < limit));
  }
  return exceeds == 0;
}

inline bool is_finite(const Tensor& tensor) { return is_below(tensor, INFINITY); }

}  // namespace edgewise
