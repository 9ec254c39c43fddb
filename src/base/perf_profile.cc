#include "base/perf_profile.h"

#include <algorithm>

#include "base/error.h"
#include "edgewise/session.h"

namespace edgewise {
namespace {

using namespace std::chrono_literals;
using enum PerfProfile::Cores;
using enum PerfProfile::Hint;

// 300 us bridges back-to-back inferences, and 50 ms bridges the frames of a camera.
// clang-format off
constexpr PerfProfile kProfiles[] = {
    {"burst",                      kBig,    1,       50ms,  kHigh},
    {"high_performance",           kBig,    1,       5ms,   kHigh},
    {"sustained_high_performance", kBig,    1,       300us, kHigh},
    {"default",                    kAny,    1,       300us, kNone},
    {"system_settings",            kAny,    1,       0us,   kNone},
    {"balanced",                   kAny,    2,       300us, kNormal},
    {"low_balanced",               kAny,    2,       0us,   kNormal},
    {"high_power_saver",           kLittle, 1,       0us,   kLow},
    {"power_saver",                kLittle, 2,       0us,   kLow},
    {"low_power_saver",            kLittle, 4,       0us,   kLow},
    {"extreme_power_saver",        kLittle, 1 << 20, 0us,   kLow},
};
// clang-format on

}  // namespace

std::vector<std::string> perf_profile_names() {
  std::vector<std::string> names;
  for (const PerfProfile& profile : kProfiles) names.emplace_back(profile.name);
  return names;
}

const PerfProfile& find_perf_profile(std::string_view name) {
  const auto* found =
      std::ranges::find(kProfiles, name.empty() ? "default" : name, &PerfProfile::name);
  if (found != std::end(kProfiles)) return *found;
  std::string names;
  for (const PerfProfile& each : kProfiles) names.append(names.empty() ? "" : ", ") += each.name;
  fail<InputError>("unknown performance profile '{}'; use one of {}", name, names);
}

}  // namespace edgewise
