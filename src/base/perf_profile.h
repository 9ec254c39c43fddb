#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

namespace edgewise {

/// A trade between speed and power, under one of SNPE's names.
struct PerfProfile {
  enum class Cores : uint8_t { kAny, kBig, kLittle };
  enum class Hint : uint8_t { kNone, kLow, kNormal, kHigh };

  std::string_view name;
  /// Where worker threads run. If all cores are alike, each kind means all of them.
  Cores cores;
  /// The default number of threads is that of those cores over this, and at least one.
  int cores_per_thread;
  /// How long an idle worker waits for the next inference before it sleeps.
  std::chrono::microseconds spin;
  /// For the GPU's clock and the priority of its queue.
  Hint gpu;
};

/// An empty name means "default". Throws if the name is unknown.
const PerfProfile& find_perf_profile(std::string_view name);

}  // namespace edgewise
