#pragma once

#include <vector>

#include "base/layout.h"
#include "support/dice.h"

namespace edgewise::testing {

/// Any dense order of `count` elements.
inline Layout random_permutation(Dice& dice, int64_t count) {
  const Shape shape = dice.factors(count, dice.between(1, 4));
  return Layout::transpose(shape, dice.permutation(shape.size()));
}

/// A transpose, slice or broadcast of a tensor of `count` elements.
inline Layout random_view(Dice& dice, int64_t count) {
  if (dice.one_in(2)) return random_permutation(dice, count);
  Shape shape = dice.factors(count, 3);
  const size_t axis = dice.index(3);
  if (dice.one_in(3)) {
    shape.insert(axis, 1);
    Shape wider = shape;
    wider[axis] = dice.between(2, 3);
    return Layout::broadcast(shape, wider);
  }
  const int64_t start = dice.between(0, shape[axis] - 1), step = dice.pick({1, 2, 3, -1, -2});
  const int64_t most = ceil_div(step > 0 ? shape[axis] - start : Size(start + 1), std::abs(step));
  return Layout::slice(shape, axis, start, dice.between(1, most), step);
}

/// Every position, in the order of the index, from the definition and without Layout::at.
inline std::vector<int64_t> positions(const Layout& layout) {
  std::vector<int64_t> result = {layout.offset()};
  for (const Mode& mode : layout.modes()) {
    std::vector<int64_t> finer;
    for (const int64_t start : result) {
      for (int64_t i = 0; i < mode.extent; ++i) finer.push_back(start + i * mode.stride);
    }
    result = std::move(finer);
  }
  return result;
}

}  // namespace edgewise::testing
