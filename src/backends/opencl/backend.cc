#include "backends/opencl/backend.h"

#include "backends/opencl/device.h"

namespace edgewise::opencl {

Target GpuBackend::target() const {
  return {.runtimes = {{std::string(kGpu), std::string(family_.name), driver().kernel_set}}};
}

std::vector<Candidate> GpuBackend::candidates(const Request& request) const {
  std::vector<Candidate> candidates;
  for (const Kernel& kernel : kernels_) {
    if (!kernel.takes(request.step)) continue;
    for (Step& step : kernel.propose(request)) {
      step.runtime = kGpu;
      step.kernel = kernel.name;
      const std::optional<double> nanoseconds = estimate(step);
      if (!nanoseconds) continue;
      step.nanoseconds = *nanoseconds;
      candidates.push_back({std::move(step)});
    }
  }
  return candidates;
}

std::optional<double> GpuBackend::estimate(const Step& step) const {
  const Launches launches = launches_for(kernels_, step);
  if (launches.empty()) return std::nullopt;
  double nanoseconds = static_cast<double>(step.bytes_moved()) / family_.bytes_per_nanosecond;
  for (const Launch& launch : launches) {
    // A grid that is too small leaves cores idle, and takes as long as one that just fills them.
    const int64_t items = std::max(element_count(launch.grid), family_.busy_items);
    nanoseconds += family_.launch_nanoseconds + static_cast<double>(items) * launch.operations /
                                                    family_.operations_per_nanosecond;
  }
  return nanoseconds;
}

std::unique_ptr<Job> GpuBackend::bind(const Step& step, int /*threads*/) const {
  fail("kernel '{}' runs only on a GPU", step.kernel);
}

}  // namespace edgewise::opencl
