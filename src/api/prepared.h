#pragma once

#include "api/recorder.h"
#include "base/stopwatch.h"

namespace edgewise {

/// A session's plan for one set of input shapes.
class Prepared {
 public:
  Prepared(Program program, uint64_t fingerprint, const Backend& backend, ThreadPool& pool);

  const Program& program() const { return executor_.program(); }
  PlanSummary summary() const { return summarize_plan(executor_, backend_, fingerprint_); }

  /// `recorder` must outlive the plan.
  void record_with(Recorder& recorder) { recorder_ = &recorder; }
  /// Checks the buffers and runs. A recorder is told the time since `call` was started.
  void run(std::span<const TensorView* const> inputs, std::span<void* const> outputs,
           const std::optional<Stopwatch>& call);

  /// Runs into buffers of its own, which are allocated on first use.
  std::span<const TensorView> run(std::span<const TensorView* const> inputs,
                                  const std::optional<Stopwatch>& call);

 private:
  struct Outputs {
    Bytes memory;
    std::vector<void*> buffers;
    std::vector<TensorView> views;
  };

  void allocate(Outputs& outputs) const;

  Executor executor_;
  uint64_t fingerprint_;
  const Backend& backend_;
  Recorder* recorder_ = nullptr;
  std::vector<const void*> inputs_;
  /// The second serves while results in the first are fed back as inputs.
  std::array<Outputs, 2> outputs_;
};

}  // namespace edgewise
