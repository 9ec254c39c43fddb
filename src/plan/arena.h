#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace edgewise {

/// A buffer that is needed from step `first` to step `last`, both included.
struct Lifetime {
  int64_t bytes = 0;
  int64_t first = 0;
  int64_t last = 0;
};

struct Arena {
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
  int64_t peak_live_bytes = 0;
};

/// Places buffers so that those alive at the same time do not overlap. Sizes are rounded up to
/// kAlignment. The result depends only on the input.
Arena pack_arena(std::span<const Lifetime> buffers);

}  // namespace edgewise
