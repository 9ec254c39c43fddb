// What the primitives that address single elements have in common.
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

}  // namespace edgewise
