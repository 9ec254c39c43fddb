#pragma once

#include "base/tensor.h"

namespace edgewise {

/// A few bytes of a model can describe a constant of any size. Compiling writes out at most this
/// many elements of one, unless the model stores a fair share of them.
inline constexpr int64_t kMaxExpansion = int64_t{1} << 28;

/// How many elements `tensor` keeps in memory. A broadcast has fewer than it shows.
inline int64_t stored_elements(const Tensor& tensor) {
  const Layout& layout = tensor.layout();
  return std::min(tensor.count(), layout.end_position() - layout.first_position());
}

inline bool expands_too_far(int64_t stored, int64_t count) {
  return count > kMaxExpansion && count / 64 > stored;
}

/// Throws if writing out `count` elements from `tensor` passes the limit.
inline void check_expansion(const Tensor& tensor, int64_t count) {
  if (count <= kMaxExpansion || !expands_too_far(stored_elements(tensor), count)) return;
  fail<UnsupportedError>(
      "a constant {} is too large to expand from {} stored value(s): the limit is {} elements",
      to_string(tensor.type()), stored_elements(tensor), kMaxExpansion);
}

}  // namespace edgewise
