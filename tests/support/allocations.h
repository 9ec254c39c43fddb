#pragma once

#include <cstdint>

namespace edgewise::testing {

/// How often operator new has been called. Only differences mean anything.
int64_t allocations();

}  // namespace edgewise::testing
