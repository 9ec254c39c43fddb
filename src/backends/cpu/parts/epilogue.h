#pragma once

#include "backends/cpu/isa.h"
#include "ops/activation.h"

namespace edgewise::cpu {

/// An activation, as a clamp for the microkernel that makes the sums, or else as a second pass over
/// them while they are in cache.
class Epilogue {
 public:
  /// No activation.
  Epilogue() = default;
  /// Empty if there is no microkernel for it.
  static std::optional<Epilogue> of(const Activation& activation);
  static std::optional<Epilogue> fused_in(const Op& op) { return of(op.activation()); }

  const Clamp& clamp() const { return clamp_; }
  bool has_pass() const { return unary_ && *unary_ != Unary::kClip; }
  /// Vector operations for each vector of results.
  double operations() const { return operations_; }

  /// Does what clamp() leaves to do.
  void finish(const Microkernels& micro, float* const* rows, int64_t count, int64_t offset,
              int64_t columns) const {
    if (has_pass()) apply(micro, rows, rows, count, offset, columns);
  }
  /// The same for rows that are evenly spaced.
  void finish_strided(const Microkernels& micro, float* first, int64_t count, int64_t stride,
                      int64_t columns) const;
  /// Does all of it, with the float or the integer microkernels. Requires an activation.
  template <typename Table>
  void apply(const Table& micro, const float* const* x, float* const* y, int64_t count,
             int64_t offset, int64_t columns) const {
    micro.unary[static_cast<int>(*unary_)]({count, x, y, offset, columns, alpha_, beta_});
  }

 private:
  std::optional<Unary> unary_;
  Clamp clamp_ = {false, -INFINITY, INFINITY};
  float alpha_ = 0;
  float beta_ = 0;
  double operations_ = 0;
};

}  // namespace edgewise::cpu
