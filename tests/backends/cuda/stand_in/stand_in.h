// Stands in for NVIDIA's driver and for NVRTC. Kernels are compiled as the host's C++, and run in
// an emulation of a GPU that is stricter than a real one: it poisons memory, checks alignment,
// delays each copy until its wait, and lets warps run as far apart as barriers allow.
//
// EDGEWISE_STAND_IN_FAULT names something that goes wrong, for as long as it is set:
//   no_device, old_gpu, no_memory, no_compiler   as they say
//   lost          waiting for any work fails
//   wrong_mma     tensor cores take their operands in another order
//   narrow_mma    tensor cores clip their operands at 2
//   wrong_graph   graphs leave out their kernels
//   other_gpu     nothing, but it is not the same GPU
#pragma once

#include <cstdlib>
#include <string_view>

#include "backends/cuda/driver/api.h"
#include "emulation.h"

namespace stand_in {

using namespace edgewise::cuda;

#define STAND_IN_DECLARE(name, ...) extern "C" Status name(__VA_ARGS__);
// NOLINTBEGIN(readability-identifier-naming): these are NVIDIA's names.
EDGEWISE_CUDA_FUNCTIONS(STAND_IN_DECLARE)
EDGEWISE_NVRTC_FUNCTIONS(STAND_IN_DECLARE)
// NOLINTEND(readability-identifier-naming)

inline bool has_fault(std::string_view name) {
  const char* fault = std::getenv("EDGEWISE_STAND_IN_FAULT");
  return fault != nullptr && fault == name;
}

/// Counts for stand_in_count(), which tests may call.
void count(std::string_view event);

/// Poisoned memory that ends, to within 16 bytes, where a page that cannot be touched begins.
class Guarded {
 public:
  explicit Guarded(size_t bytes);
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;
  ~Guarded();

  char* data() const { return data_; }

 private:
  size_t mapped_;
  char* pages_;
  char* data_;
};

/// False if the kernel breaks a rule, which is then printed.
bool run_grid(const Signature& kernel, int blocks, int threads, int shared_bytes, void** arguments);

}  // namespace stand_in
