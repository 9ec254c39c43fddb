#include "base/cores.h"

#include <algorithm>
#include <array>
#include <fstream>

#include "base/error.h"
#include "base/platform/affinity.h"

namespace edgewise {
namespace {

/// On no particular scale, and 0 if unknown.
int64_t speed_of(int cpu, const std::filesystem::path& folder) {
  for (const char* file : {"cpu_capacity", "cpufreq/cpuinfo_max_freq"}) {
    int64_t speed = 0;
    if (std::ifstream(folder / fmt::format("cpu{}", cpu) / file) >> speed) return speed;
  }
  return 0;
}

/// Whether its MIDR names one of the small in-order designs.
bool is_in_order(int cpu, const std::filesystem::path& folder) {
  // The implementer and the part: Arm's Cortex-A34, A53, A35, A55, A510, A520, C1-Nano and A320,
  // and Qualcomm's Kryo Silver.
  constexpr std::array<uint64_t, 11> kDesigns = {0x41d02, 0x41d03, 0x41d04, 0x41d05,
                                                 0x41d46, 0x41d80, 0x41d8a, 0x41d8f,
                                                 0x51801, 0x51803, 0x51805};
  uint64_t midr = 0;
  std::ifstream(folder / fmt::format("cpu{}/regs/identification/midr_el1", cpu)) >> std::hex >>
      midr;
  return std::ranges::count(kDesigns, (midr >> 24 & 0xff) << 12 | (midr >> 4 & 0xfff)) > 0;
}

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

int available_cpus() {
  const size_t allowed = platform::allowed_cpus().size();
  const auto all = static_cast<int>(allowed > 0 ? allowed : std::thread::hardware_concurrency());
  return std::clamp(all, 1, cpu_quota().value_or(kMaxThreads));
}

std::vector<int> cores_of_kind(PerfProfile::Cores kind, std::span<const int> cpus,
                               const std::filesystem::path& folder) {
  if (kind == PerfProfile::Cores::kAny || cpus.empty()) return {};
  std::vector<int64_t> speeds(cpus.size());
  std::ranges::transform(cpus, speeds.begin(), [&](int cpu) { return speed_of(cpu, folder); });
  std::vector<bool> in_order(cpus.size());
  for (size_t i = 0; i < cpus.size(); ++i) in_order[i] = is_in_order(cpus[i], folder);
  const bool mixes_designs = std::ranges::count(in_order, !in_order[0]) > 0;
  const int64_t fastest = std::ranges::max(speeds);
  std::vector<int> chosen;
  for (size_t i = 0; i < cpus.size(); ++i) {
    const bool is_little = mixes_designs ? in_order[i] : speeds[i] > 0 && speeds[i] <= fastest / 2;
    if (is_little == (kind == PerfProfile::Cores::kLittle)) chosen.push_back(cpus[i]);
  }
  if (chosen.size() == cpus.size()) chosen.clear();
  return chosen;
}

Threading::Threading(const PerfProfile& profile, int threads)
    : count(threads),
      workers{profile.spin, cores_of_kind(profile.cores, platform::allowed_cpus())} {
  require<InputError>(threads >= 0 && threads <= kMaxThreads,
                      "{} threads are out of range; use 1 to {}, or 0 for one on each CPU", threads,
                      kMaxThreads);
  const int cores = workers.cpus.empty() ? kMaxThreads : static_cast<int>(workers.cpus.size());
  if (count == 0) count = std::max(std::min(cores, available_cpus()) / profile.cores_per_thread, 1);
  // Threads that outnumber their cores would wait for each other.
  if (count > cores) workers.cpus.clear();
}

}  // namespace edgewise
