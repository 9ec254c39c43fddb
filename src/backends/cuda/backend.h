#pragma once

#include "backends/cuda/driver/api.h"
#include "backends/cuda/kernel.h"
#include "program/device.h"

namespace edgewise::cuda {

Driver driver();

/// Offers and prices kernels for the planner. Its steps run on a Device, so they cannot be bound.
class CudaBackend final : public Backend {
 public:
  Target target() const override {
    return {.runtimes = {{std::string(kCuda), std::string(kFamily), driver().kernel_set}}};
  }

  int64_t cache_bytes() const override { return 0; }
  std::vector<Candidate> candidates(const Request& request) const override {
    return candidates_in(kernels(), request, kCuda, *this);
  }

  std::optional<double> estimate(const Step& step) const override {
    const Launches launches = launches_in(kernels(), step);
    if (launches.empty()) return std::nullopt;
    // Most tensors are stored in half their bytes.
    double nanoseconds = static_cast<double>(step.bytes_moved()) / 2 / orin::kBytesPerNanosecond;
    for (const Launch& launch : launches)
      nanoseconds += orin::kLaunchNanoseconds + launch.nanoseconds;
    return nanoseconds;
  }

  std::unique_ptr<Job> bind(const Step& step, int /*threads*/) const override {
    fail<UnsupportedError>("kernel '{}' runs only on a GPU", step.kernel);
  }
};

}  // namespace edgewise::cuda
