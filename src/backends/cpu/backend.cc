#include "backends/cpu/backend.h"

namespace edgewise::cpu {
namespace {

/// See Target::kernel_set.
constexpr int64_t kKernelSet = 2;

}  // namespace

CpuBackend::CpuBackend(const Isa& isa) : isa_(isa) {
  for (const auto add : {add_attention,   add_int8_depthwise, add_int8_elementwise,
                         add_int8_pools,  add_int8_winograd,  add_chain,
                         add_conv,        add_copy,           add_custom,
                         add_elementwise, add_gather,         add_linear,
                         add_matmul,      add_normalize,      add_recurrence,
                         add_reduce,      add_resize,         add_sample,
                         add_scalar,      add_select,         add_window,
                         add_winograd}) {
    add(kernels_, isa);
  }
  kernels_.push_back(reference_kernel(isa));
}

Target CpuBackend::target() const { return {std::string(isa_.name), kKernelSet}; }

std::vector<Candidate> CpuBackend::candidates(const Request& request) const {
  std::vector<Candidate> candidates;
  for (const Kernel& kernel : kernels_) {
    if (&kernel == &kernels_.back() && !candidates.empty()) break;
    for (Candidate& candidate : kernel.propose(request)) {
      const std::optional<double> nanoseconds = kernel.estimate(candidate.step);
      if (!nanoseconds) continue;
      candidate.step.runtime = kCpu;
      candidate.step.kernel = kernel.name;
      candidate.step.nanoseconds = *nanoseconds;
      candidates.push_back(std::move(candidate));
    }
  }
  return candidates;
}

const Kernel* CpuBackend::find(const Step& step) const {
  const auto kernel = std::ranges::find(kernels_, step.kernel, &Kernel::name);
  return kernel == kernels_.end() || step.runtime != kCpu ? nullptr : &*kernel;
}

std::optional<double> CpuBackend::estimate(const Step& step) const {
  const Kernel* kernel = find(step);
  return kernel == nullptr ? std::nullopt : kernel->estimate(step);
}

std::unique_ptr<Job> CpuBackend::bind(const Step& step, int threads) const {
  require(isa_.micro != nullptr, "this processor cannot run the instruction set '{}'", isa_.name);
  const Kernel* kernel = find(step);
  require(kernel != nullptr, "there is no kernel '{}'", step.kernel);
  return kernel->bind(step, threads);
}

}  // namespace edgewise::cpu
