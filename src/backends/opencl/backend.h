#pragma once

#include "backends/opencl/kernel.h"
#include "program/device.h"

namespace edgewise::opencl {

Driver driver();

/// Offers and prices kernels for the planner. Its steps run on a Device, so they cannot be bound.
class GpuBackend final : public Backend {
 public:
  explicit GpuBackend(const Family& family) : GpuBackend(family, kernels_of(family)) {}
  GpuBackend(const Family& family, Kernels kernels)
      : family_(family), kernels_(std::move(kernels)) {}

  const Family& family() const { return family_; }
  const Kernels& kernels() const { return kernels_; }

  Target target() const override {
    return {.runtimes = {{std::string(kGpu), std::string(family_.name), driver().kernel_set}}};
  }

  int64_t cache_bytes() const override { return 0; }
  std::vector<Candidate> candidates(const Request& request) const override {
    return candidates_in(kernels_, request, kGpu, *this);
  }

  std::optional<double> estimate(const Step& step) const override {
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

  std::unique_ptr<Job> bind(const Step& step, int /*threads*/) const override {
    fail<UnsupportedError>("kernel '{}' runs only on a GPU", step.kernel);
  }

 private:
  const Family& family_;
  Kernels kernels_;
};

}  // namespace edgewise::opencl
