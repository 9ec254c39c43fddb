#pragma once

#include <filesystem>
#include <optional>
#include <span>

#include "base/perf_profile.h"
#include "base/thread_pool.h"

namespace edgewise {

/// How many CPUs the process may run on, and has the time for under its control group's quota.
int available_cpus();

/// How many threads the process's control groups let run all the time, as `docker run --cpus` sets
/// it. It is at least 1, and empty if there is no quota. `root` holds /proc and /sys.
std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

/// Those of `cpus` that are of the kind, by what the system says of them in `folder`. The little
/// ones are in-order designs beside others, or else those with at most half the speed of the
/// fastest. All others are big. Empty if that would be all of them.
std::vector<int> cores_of_kind(PerfProfile::Cores kind, std::span<const int> cpus,
                               const std::filesystem::path& folder = "/sys/devices/system/cpu");

/// How a profile sets up threads, within the CPUs that the process may run on.
struct Threading {
  /// `threads` is 0, or overrides the profile's number.
  Threading(const PerfProfile& profile, int threads);

  int count;
  WorkerOptions workers;
};

}  // namespace edgewise
