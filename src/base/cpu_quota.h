#pragma once

#include <filesystem>
#include <optional>

namespace edgewise {

/// How many threads the process's control groups let run all the time, as `docker run --cpus` sets
/// it. It is at least 1, and empty if there is no quota. `root` holds /proc and /sys.
std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace edgewise
