// Times steps and programs on made-up data.
#pragma once

#include "exec/executor.h"

namespace edgewise {

/// Times steps on one thread, in the state in which an inference finds the caches: the inputs
/// were just written, and the weights were last read a whole model ago.
class StepTimer {
 public:
  /// `model_bytes` is the size of all the model's weights.
  StepTimer(const Backend& backend, int64_t model_bytes)
      : backend_(backend), model_bytes_(model_bytes) {}

  /// The median nanoseconds of each step. The steps take turns, so that noise hits them alike. It
  /// takes one round, and more while `milliseconds` lasts.
  std::vector<double> time(std::span<const Step* const> steps, double milliseconds);

 private:
  struct Memory {
    void reserve(int64_t size);
    std::shared_ptr<std::byte> data;
    int64_t bytes = 0;
  };

  double time_once(const Step& step, const Job& job);

  const Backend& backend_;
  int64_t model_bytes_;
  Memory operands_;
  Memory weights_;  ///< Each run reads the next part, as the steps of a model do.
  int64_t next_weights_ = 0;
};

/// The median time of `b` over that of `a` in alternating runs, for about `milliseconds`. The
/// programs must have the same inputs and outputs. Empty if the made-up data makes them fail.
std::optional<double> time_ratio(const Program& a, const Program& b, const Backend& backend,
                                 int threads, double milliseconds,
                                 std::span<const Device* const> devices = {});

}  // namespace edgewise
