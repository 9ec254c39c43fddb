#pragma once

#include <cstdint>

namespace edgewise::testing {

/// How often any thread has called operator new. Only differences mean anything.
int64_t allocations();

}  // namespace edgewise::testing
