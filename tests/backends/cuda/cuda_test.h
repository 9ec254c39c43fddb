// What the tests of the CUDA runtime share. They run on the stand-in driver, unless
// EDGEWISE_CUDA_HARDWARE=1 asks for this machine's GPU.
#pragma once

#include <gmock/gmock.h>

#include "backends/cuda/backend.h"
#include "backends/gpus/runner.h"
#include "backends/registry.h"
#include "cuda_paths.h"
#include "plan/runtime.h"
#include "support/programs.h"

namespace edgewise::testing {

inline constexpr const char* kOnlyInSweep = "it takes minutes; see `.ci/full cuda`";

/// Sets a variable of the environment for as long as it lives.
class Setting {
 public:
  Setting(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value.c_str(), 1);
  }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

inline bool has_cuda_hardware() { return std::getenv("EDGEWISE_CUDA_HARDWARE") != nullptr; }

inline std::unique_ptr<Device> open_cuda(GpuPrecision precision) {
  const DeviceOptions options{.gpu_precision = precision};
  if (has_cuda_hardware()) return cuda::driver().open(options);
  const Setting driver("EDGEWISE_CUDA_LIBRARY", STAND_IN),
      nvrtc("EDGEWISE_NVRTC_LIBRARY", STAND_IN);
  return cuda::driver().open(options);
}

/// With every node on the GPU.
inline Program plan_for_cuda(const Graph& graph, const PlanOptions& options = {}) {
  const std::unique_ptr<const Runtime> runtime = make_runtime("cuda", "", nullptr);
  return with_packed_weights(
      make_plan(graph, std::array{runtime.get()}, portable_backend(), false, options));
}

}  // namespace edgewise::testing
