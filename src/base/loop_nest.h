#pragma once

#include "base/layout.h"

namespace edgewise {

inline constexpr size_t kMaxLoopOperands = 3;

/// One number for each operand of a loop nest.
using Positions = std::array<int64_t, kMaxLoopOperands>;

struct Loop {
  int64_t extent = 1;
  Positions strides{};
};

/// Nested loops that visit the same elements of several differently laid out tensors.
struct LoopNest {
  InlineVector<Loop, kMaxModes> loops;  ///< Outermost first.
  Positions offsets{};

  /// Loops in the memory order of the first layout. Empty if the layouts cut the index in
  /// incompatible places, such as 2x3 against 3x2.
  static std::optional<LoopNest> over(std::span<const Layout> layouts);

  int64_t count() const;
  Positions at(int64_t iteration) const;

  /// Removes and returns the innermost loop; a loop of one iteration if there is none.
  Loop take_innermost();
};

}  // namespace edgewise
