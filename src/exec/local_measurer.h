#pragma once

#include "base/cores.h"
#include "exec/executor.h"
#include "program/measurer.h"

namespace edgewise {

/// Times whole programs on this machine, and gives no step a time. Sessions need no more, so the
/// execute-only library is spared the rest.
class ProgramMeasurer : public Measurer {
 public:
  /// `cpu` is null if this processor cannot run the plans. It and the devices must outlive this.
  ProgramMeasurer(const Backend* cpu, std::vector<const Device*> devices)
      : cpu_(cpu), devices_(std::move(devices)) {}

  bool has(std::string_view runtime) const override {
    return runtime == kCpu ? cpu_ != nullptr : find_device(devices_, runtime) != nullptr;
  }
  int cpus() const override { return available_cpus(); }
  std::vector<double> time_steps(std::span<const Step> /*steps*/, const Target& /*target*/,
                                 int64_t /*weight_bytes*/, double /*milliseconds*/) override {
    return {};
  }
  std::optional<double> time_ratio(const Program& a, const Program& b, int threads,
                                   double milliseconds) override;

 protected:
  const Backend* cpu_;
  std::vector<const Device*> devices_;
};

/// Times single steps too.
class LocalMeasurer final : public ProgramMeasurer {
 public:
  using ProgramMeasurer::ProgramMeasurer;

  std::vector<double> time_steps(std::span<const Step> steps, const Target& target,
                                 int64_t weight_bytes, double milliseconds) override;
  std::vector<std::vector<double>> profile(std::span<const Program> programs, int threads,
                                           double milliseconds) override;

 private:
  std::vector<double> time_on_cpu(std::span<const Step> steps, int64_t model_bytes,
                                  double milliseconds);
  double time_once(const Step& step, const Job& job);

  Bytes operands_;
  Bytes weights_;  ///< Each run reads the next part, as the steps of a model do.
  size_t next_weights_ = 0;
};

}  // namespace edgewise
