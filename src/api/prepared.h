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

  /// For callers who bring no buffers. They are allocated on first use.
  std::span<void* const> own_buffers();
  std::span<const TensorView> own_outputs() const { return views_; }

 private:
  Executor executor_;
  uint64_t fingerprint_;
  const Backend& backend_;
  Recorder* recorder_ = nullptr;
  std::vector<const void*> inputs_;
  std::shared_ptr<std::byte> memory_;
  std::vector<void*> buffers_;
  std::vector<TensorView> views_;
};

}  // namespace edgewise
