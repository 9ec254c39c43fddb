#pragma once

#include "plan/runtime.h"

namespace edgewise {

/// Nodes that one runtime computes in one go. Views are in no segment.
struct Segment {
  const Runtime* runtime;
  std::vector<NodeId> nodes;
};

struct Partition {
  /// In an order in which they can run.
  std::vector<Segment> segments;
  /// See Program::fallbacks.
  std::vector<std::string> fallbacks;
};

/// Gives each node to the first of `runtimes` that takes it, unless handing its tensors over would
/// cost more than that saves. The last runtime is the CPU. If it may not take nodes, those that
/// would need it are an Error.
Partition partition(const Graph& graph, std::span<const Runtime* const> runtimes,
                    bool cpu_takes_rest);

/// Has each segment lowered by its runtime, and joins their steps with the transfers between them.
/// `host` copies the outputs that no node computes.
Lowered link(const Graph& graph, std::span<const Segment> segments, const Runtime& host,
             const PlanOptions& options);

}  // namespace edgewise
