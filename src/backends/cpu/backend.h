#pragma once

#include "backends/cpu/kernel.h"

namespace edgewise::cpu {

/// The CPU kernels of one instruction set. It can plan for a set that this processor lacks.
class CpuBackend : public Backend {
 public:
  explicit CpuBackend(const Isa& isa);

  const Kernels& kernels() const { return kernels_; }

  Target target() const override;
  int64_t cache_bytes() const override { return isa_.cache_bytes; }
  std::vector<Candidate> candidates(const Request& request) const override;
  std::optional<double> estimate(const Step& step) const override;
  std::unique_ptr<Job> bind(const Step& step, int threads) const override;

 private:
  const Kernel* find(const Step& step) const;

  const Isa& isa_;
  Kernels kernels_;  ///< The reference is last.
};

}  // namespace edgewise::cpu
