#pragma once

#include "backends/cpu/backend.h"
#include "plan/runtime.h"
#include "program/device.h"

namespace edgewise {

/// The least that a runtime can be. Each node that it takes becomes one step, whose operands are
/// dense, row-major and in the host's memory. The CPU makes the copies that this needs.
class NodeRuntime final : public KernelRuntime {
 public:
  /// The nanoseconds that a step will take. Empty if the runtime cannot compute it.
  using Cost = std::function<std::optional<double>(const Step&)>;

  NodeRuntime(const std::string& name, Cost cost)
      : KernelRuntime({name}, kernels_), kernels_(name, std::move(cost)) {}

  Verdict judge(const Graph& graph, const Node& node) const override {
    if (node.op.is(Op::kCopy, Op::kConcat)) return {.reason = "it leaves copies to the CPU"};
    return KernelRuntime::judge(graph, node);
  }
  Lowered lower(const Graph& segment, const PlanOptions& /*options*/) const override {
    return KernelRuntime::lower(segment, {.as_written = true});
  }

 private:
  struct Kernels final : cpu::CpuBackend {
    Kernels(std::string runtime, Cost time)
        : CpuBackend(cpu::find_isa("portable")), name(std::move(runtime)), cost(std::move(time)) {}

    std::vector<Candidate> candidates(const Request& request) const override {
      if (request.step.is_copy()) return CpuBackend::candidates(request);
      Step step = request.step;
      step.runtime = step.kernel = name;
      const std::optional<double> nanoseconds = cost(step);
      step.nanoseconds = nanoseconds.value_or(0);
      return nanoseconds ? std::vector{Candidate{step}} : std::vector<Candidate>();
    }
    std::optional<double> estimate(const Step& step) const override {
      if (step.is_copy()) return CpuBackend::estimate(step);
      for (size_t i = 0; i < step.operand_count(); ++i) {
        if (!step.operand(i).layout.is_identity()) return std::nullopt;
      }
      return cost(step);
    }

    std::string name;
    Cost cost;
  } kernels_;
};

}  // namespace edgewise
