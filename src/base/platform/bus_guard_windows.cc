// Windows does not let a mapped file be cut, so there is nothing to guard against.
#include "base/platform/bus_guard.h"

namespace edgewise {

BusGuard& BusGuard::take(std::span<std::byte> /*mapping*/) {
  static BusGuard idle;
  return idle;
}

}  // namespace edgewise
