#pragma once

#include "base/cores.h"
#include "exec/executor.h"
#include "program/measurer.h"

namespace edgewise {

/// Measures on this machine.
class LocalMeasurer final : public Measurer {
 public:
  /// `cpu` is null if this processor cannot run the plans. It and the devices must outlive this.
  LocalMeasurer(const Backend* cpu, std::vector<const Device*> devices)
      : cpu_(cpu), devices_(std::move(devices)) {}

  bool has(std::string_view runtime) const override {
    return runtime == kCpu ? cpu_ != nullptr : find_device(devices_, runtime) != nullptr;
  }
  int cpus() const override { return available_cpus(); }
  std::vector<double> time_steps(std::span<const Step> steps, const Target& target,
                                 int64_t weight_bytes, double milliseconds) override;
  std::optional<double> time_ratio(const Program& a, const Program& b, int threads,
                                   double milliseconds) override;

 private:
  std::vector<double> time_on_cpu(std::span<const Step> steps, int64_t model_bytes,
                                  double milliseconds);
  double time_once(const Step& step, const Job& job);

  const Backend* cpu_;
  std::vector<const Device*> devices_;
  Bytes operands_;
  Bytes weights_;  ///< Each run reads the next part, as the steps of a model do.
  size_t next_weights_ = 0;
};

}  // namespace edgewise
