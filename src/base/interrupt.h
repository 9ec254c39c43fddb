#pragma once

#include "edgewise/interrupt.h"

namespace edgewise {

/// While it lives, another thread stops when the one that it works for does.
class Interruptible::Helper {
 public:
  explicit Helper(Interruptible* leader);
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;
  ~Helper();
};

/// As stop_if_interrupted(), for a loop whose turns may be shorter.
inline void stop_if_interrupted(int64_t turn) {
  constexpr int64_t kTurnsBetweenChecks = 16;
  if (turn % kTurnsBetweenChecks == kTurnsBetweenChecks - 1) stop_if_interrupted();
}

}  // namespace edgewise
