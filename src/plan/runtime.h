// Runtimes as the planner sees them.
#pragma once

#include "plan/lower.h"
#include "plan/tuner.h"

namespace edgewise {

/// What a runtime makes of a node.
struct Verdict {
  /// Its time. Empty if the runtime cannot take it.
  std::optional<double> nanoseconds;
  /// Then why not, such as "it has no kernel for Gather on int64".
  std::string reason;
};

/// What it costs to hand work to a runtime.
struct Handover {
  /// For each tensor that goes either way. It stands for the wait, too.
  double nanoseconds = 0;
  double nanoseconds_per_byte = 0;
  /// If so, its tensors go to Space::kDevice, and the Copy steps "upload" and "download" move them,
  /// row-major on both sides. Otherwise its steps work on the host's memory.
  bool own_memory = false;
};

/// A place to run nodes. It plans without its device, so any machine can plan for any other.
class Runtime {
 public:
  virtual ~Runtime() = default;

  virtual RuntimeTarget target() const = 0;
  virtual Handover handover() const = 0;
  /// For any node of a canonical graph but a View, which goes wherever it is read.
  virtual Verdict judge(const Graph& graph, const Node& node) const = 0;
  /// Makes steps of a graph whose nodes it takes. Their buffers are in Space::kInput, kOutput,
  /// kWeights and, by number, kArena. A Delegate has no shape rule to pass.
  virtual Lowered lower(const Graph& segment, const PlanOptions& options) const = 0;
};

/// A runtime that computes node by node, with the kernels of a backend.
class KernelRuntime : public Runtime {
 public:
  KernelRuntime(RuntimeTarget target, const Backend& backend, const Handover& handover = {})
      : target_(std::move(target)), backend_(backend), handover_(handover) {}

  RuntimeTarget target() const override { return target_; }
  Handover handover() const override { return handover_; }
  Verdict judge(const Graph& graph, const Node& node) const override;
  Lowered lower(const Graph& segment, const PlanOptions& options) const override;

 private:
  RuntimeTarget target_;
  const Backend& backend_;
  Handover handover_;
};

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
