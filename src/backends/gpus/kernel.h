// The table of a GPU's kernels. A Launch is what its runtime enqueues.
#pragma once

#include "program/backend.h"

namespace edgewise::gpus {

/// Kernels count in 32 bits.
inline constexpr int64_t kMostElements = int64_t{1} << 30;

/// One row of the table. The steps that it sees have passed their shape rules, and have no empty
/// operand.
template <typename Launch>
struct KernelOf {
  std::string name;
  /// Whether it can compute the step in some layouts.
  std::function<bool(const Step&)> computes;
  /// Steps in the layouts that it likes.
  std::function<std::vector<Step>(const Request&)> propose;
  /// Empty if the layouts do not suit. Operands may be in any Space.
  std::function<std::vector<Launch>(const Step&)> launch;

  bool takes(const Step& step) const {
    for (size_t i = 0; i < step.operand_count() && !step.is_copy(); ++i) {
      const int64_t count = step.operand(i).type.count();
      if (count == 0 || count > kMostElements) return false;
    }
    return computes(step);
  }
};

/// Empty if the step's kernel is not among `kernels`, or cannot take it.
template <typename Launch>
std::vector<Launch> launches_in(const std::vector<KernelOf<Launch>>& kernels, const Step& step) {
  const auto kernel = std::ranges::find(kernels, step.kernel, &KernelOf<Launch>::name);
  if (kernel == kernels.end() || !kernel->takes(step)) return {};
  return kernel->launch(step);
}

/// At the prices of `backend`. Empty for what no kernel takes.
template <typename Launch>
std::vector<Candidate> candidates_in(const std::vector<KernelOf<Launch>>& kernels,
                                     const Request& request, std::string_view runtime,
                                     const Backend& backend) {
  std::vector<Candidate> candidates;
  for (const KernelOf<Launch>& kernel : kernels) {
    if (!kernel.takes(request.step)) continue;
    for (Step& step : kernel.propose(request)) {
      step.runtime = runtime;
      step.kernel = kernel.name;
      const std::optional<double> nanoseconds = backend.estimate(step);
      if (!nanoseconds) continue;
      step.nanoseconds = *nanoseconds;
      candidates.push_back({std::move(step)});
    }
  }
  return candidates;
}

}  // namespace edgewise::gpus
