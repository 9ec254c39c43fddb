#include "plan/runtime.h"

#include "ops/custom.h"
#include "plan/tiling.h"

namespace edgewise {

Verdict KernelRuntime::judge(const Graph& graph, const Node& node) const {
  // A Concat is copies of its parts, or less.
  const Request request = lone_request(
      graph, node.op == Op::kConcat ? Node{Op::kCopy, node.outputs, node.outputs} : node);
  Verdict verdict;
  for (const Candidate& candidate : backend_.candidates(request)) {
    const double time = candidate.step.nanoseconds;
    verdict.nanoseconds = std::min(time, verdict.nanoseconds.value_or(time));
  }
  if (!verdict.nanoseconds) {
    const auto* custom = node.op.as<ops::Custom>();
    verdict.reason = fmt::format("it has no kernel for this {} on {}",
                                 custom != nullptr ? custom->name : node.op.name(),
                                 name_of(graph.type(node.inputs[0]).dtype));
  }
  return verdict;
}

Lowered KernelRuntime::lower(const Graph& segment, const PlanOptions& options) const {
  const std::optional<Graph> chained =
      options.as_written ? std::nullopt : with_chains(segment, backend_);
  Units units = find_units(chained ? *chained : segment, backend_,
                           {.copy_views = options.as_written, .transforms = !options.prefer_size});
  if (options.reprice) options.reprice(units.list);
  const Access access(units, backend_);
  Lowered lowered = edgewise::lower(units, access, choose(units, access));
  if (!options.as_written && !handover_.own_memory) tile_batches(lowered.steps, backend_);
  return lowered;
}

}  // namespace edgewise
