#include "backends/cpu/backend.h"

namespace edgewise::cpu {

CpuBackend::CpuBackend(const Isa& isa, CpuPrecision precision)
    : isa_(isa), narrowest_(isa.narrowest(precision)) {
  // Of two kernels that cost the same, the planner takes the earlier.
  for (const auto add :
       {add_int8_depthwise, add_int8_winograd, add_chain, add_gemm, add_movement, add_elementwise,
        add_matmul, add_rows, add_recurrence, add_reduce, add_resample, add_scalar, add_window,
        add_winograd, add_blocks, add_cache, add_rotary}) {
    add(kernels_, isa);
  }
  if (may_use_halves()) {
    for (const auto add : {add_half_chain, add_half_gemm})
      add(kernels_, {.isa = isa, .precision = narrowest_});
  }
  add_fallback(kernels_, isa);
}

Target CpuBackend::target() const {
  constexpr int64_t kKernelSet = 2, kNeonKernelSet = 3;  // See Target::kernel_set.
  return {std::string(isa_.name), isa_.base == "neon" ? kNeonKernelSet : kKernelSet};
}

std::vector<Candidate> CpuBackend::candidates(const Request& request) const {
  std::vector<Candidate> candidates;
  for (const Kernel& kernel : kernels_) {
    if (&kernel == &kernels_.back() && !candidates.empty()) break;
    if (!kernel.computes(request.step)) continue;
    for (Candidate& candidate : kernel.propose(kernel.variant, request)) {
      const std::optional<double> nanoseconds = kernel.estimate(kernel.variant, candidate.step);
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
  if (kernel == nullptr || !kernel->computes(step)) return std::nullopt;
  return kernel->estimate(kernel->variant, step);
}

std::string_view CpuBackend::precision(const Step& step) const {
  const Kernel* kernel = find(step);
  const bool in_halves = kernel != nullptr && is_half(kernel->variant.precision);
  return in_halves ? name_of(narrowest_) : "";
}

WeightTransform CpuBackend::transform(const Step& step) const {
  if (!estimate(step)) return nullptr;
  const Kernel& kernel = *find(step);
  for (Candidate& candidate : kernel.propose(kernel.variant, Request::like(step))) {
    if (candidate.transform &&
        same_packing(step.inputs[kTransformedInput], candidate.step.inputs[kTransformedInput]))
      return std::move(candidate.transform);
  }
  return nullptr;
}

std::unique_ptr<Job> CpuBackend::bind(const Step& step, int threads) const {
  require<UnsupportedError>(isa_.micro != nullptr,
                            "this processor cannot run the instruction set '{}'", isa_.name);
  const Kernel* kernel = find(step);
  require<UnsupportedError>(kernel != nullptr, "there is no kernel '{}'", step.kernel);
  std::unique_ptr<Job> job =
      kernel->computes(step) ? kernel->bind(kernel->variant, step, threads) : nullptr;
  require<UnsupportedError>(job != nullptr, "kernel '{}' cannot take its operands", step.kernel);
  return job;
}

}  // namespace edgewise::cpu
