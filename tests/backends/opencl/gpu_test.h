// What the tests of the OpenCL runtime share. EDGEWISE_GPU_SWEEP=1 widens them to every kernel,
// which takes PoCL minutes to build.
#pragma once

#include <gmock/gmock.h>

#include "backends/gpus/runner.h"
#include "backends/opencl/gpu.h"
#include "plan/planner.h"

namespace edgewise::testing {

/// Skips where there is no OpenCL device.
class GpuTest : public ::testing::Test {
 protected:
  void SetUp() override;

  /// One for the process, so that tests share its programs.
  static const opencl::Gpu& shared_gpu();

  /// Its notices go to `notices`.
  opencl::Gpu open(GpuPrecision precision = GpuPrecision::kFloat32,
                   const std::filesystem::path& cache_folder = {});

  opencl::Hardware hardware;
  std::vector<std::string> notices;
};

/// With every node on the GPU.
Program plan_for_gpu(const Graph& graph, std::string_view family = "cpu",
                     const PlanOptions& options = {}, const Device* device = nullptr);

/// Puts itself between a Hardware and its driver. There is one at a time.
class Spy {
 public:
  explicit Spy(opencl::Hardware& hardware);
  Spy(const Spy&) = delete;
  Spy& operator=(const Spy&) = delete;
  ~Spy();

  /// By the name of the function.
  std::map<std::string_view, int64_t> calls;
  /// Which call of which function fails, counting as `calls` does.
  std::pair<std::string_view, int64_t> fault;
  opencl::Api real;
};

}  // namespace edgewise::testing
