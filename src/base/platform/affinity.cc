#include "base/platform/affinity.h"

#ifdef __linux__
#include <sched.h>
#endif

namespace edgewise::platform {

#ifdef __linux__
std::vector<int> allowed_cpus() {
  std::vector<int> cpus;
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return cpus;
}

Affinity::Affinity(const std::vector<int>& cpus) {
  auto* before = reinterpret_cast<cpu_set_t*>(before_.data());
  if (cpus.empty() || sched_getaffinity(0, sizeof before_, before) != 0) return;
  cpu_set_t wanted;
  CPU_ZERO(&wanted);
  for (const int cpu : cpus) CPU_SET(cpu, &wanted);
  is_set_ = sched_setaffinity(0, sizeof wanted, &wanted) == 0;
}

Affinity::~Affinity() {
  if (is_set_) sched_setaffinity(0, sizeof before_, reinterpret_cast<cpu_set_t*>(before_.data()));
}
#else
std::vector<int> allowed_cpus() { return {}; }
Affinity::Affinity(const std::vector<int>& /*cpus*/) {}
Affinity::~Affinity() = default;
#endif

}  // namespace edgewise::platform
