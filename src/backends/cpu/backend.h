#pragma once

#include "backends/cpu/kernel.h"

namespace edgewise::cpu {

/// The CPU kernels of one instruction set. It can plan for a set that this processor lacks.
class CpuBackend : public Backend {
 public:
  /// It has the kernels of one 16-bit type too, if `precision` allows one that `isa` has.
  explicit CpuBackend(const Isa& isa, CpuPrecision precision = CpuPrecision::kFloat32);

  const Kernels& kernels() const { return kernels_; }

  Target target() const override;
  int64_t cache_bytes() const override { return isa_.cache_bytes; }
  std::vector<Candidate> candidates(const Request& request) const override;
  std::optional<double> estimate(const Step& step) const override;
  std::unique_ptr<Job> bind(const Step& step, int threads) const override;
  bool may_use_halves() const override { return is_half(narrowest_); }
  std::string_view precision(const Step& step) const override;
  WeightTransform transform(const Step& step) const override;

 private:
  const Kernel* find(const Step& step) const;

  const Isa& isa_;
  DType narrowest_;
  Kernels kernels_;  ///< The reference is last.
};

}  // namespace edgewise::cpu
