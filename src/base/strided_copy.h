#pragma once

#include "base/loop_nest.h"

namespace edgewise {

/// Copies a two-dimensional block. Stride 0 of each loop is the destination's and stride 1 the
/// source's, in elements. Neither pointer need be aligned.
void copy_block(void* to, const void* from, size_t element_size, const Loop& rows,
                const Loop& columns);

/// A copy as blocks: `columns` follows the destination and `rows` the source, so that a transpose
/// uses whole cache lines of both.
struct BlockedCopy {
  explicit BlockedCopy(const LoopNest& nest);

  LoopNest blocks;
  Loop rows;
  Loop columns;
};

/// Copies every element from one layout to another.
void copy_strided(void* to, const Layout& to_layout, const void* from, const Layout& from_layout,
                  size_t element_size);

}  // namespace edgewise
