#include "base/cpu_quota.h"

#include <algorithm>
#include <fstream>
#include <string>

namespace edgewise {
namespace {

/// Version 2 keeps both numbers in one file, with "max" for no quota. Version 1 says -1.
std::optional<int> quota_of_group(const std::filesystem::path& group) {
  int64_t quota = 0, period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  // A thread that is throttled holds up all the others, so a fraction of a CPU gets none.
  return static_cast<int>(std::clamp<int64_t>(quota / period, 1, INT32_MAX));
}

}  // namespace

std::optional<int> cpu_quota(const std::filesystem::path& root) {
  std::optional<int> least;
  // Each line is "number:controllers:group", where version 2 lists no controllers.
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string number, controllers, path; std::getline(lines, number, ':') &&
                                              std::getline(lines, controllers, ':') &&
                                              std::getline(lines, path);) {
    if (!controllers.empty() && (',' + controllers + ',').find(",cpu,") == std::string::npos) {
      continue;
    }
    // Every group above limits it too. A container may see its own group at the top.
    std::filesystem::path group = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    for (const std::filesystem::path& name : std::filesystem::path(path)) {
      group /= name.relative_path();
      const std::optional<int> quota = quota_of_group(group);
      if (quota && (!least || quota < least)) least = quota;
    }
  }
  return least;
}

}  // namespace edgewise
