// What a lowering leaves for the importer to finish. The importer steps into the subgraphs of
// branches and loops.
#pragma once

#include "frontend/carry.h"
#include "frontend/lowering.h"

namespace edgewise::onnx {

/// An If, a Loop or a Scan between two iterations. An If runs its chosen branch once.
///
/// A loop is unrolled while its end is known. Otherwise it *rolls*: each iteration ends the stage,
/// and whatever changes from one to the next is left open, so that all come to the same junction.
struct ControlFlow {
  /// A tensor that is taken apart, or put together, one slice in each iteration.
  struct Sequence {
    int64_t axis = 0;
    bool is_reversed = false;
    /// The whole of an input, or the slices of an output.
    std::vector<ValueId> values;
    /// In a loop that rolls: the slices before those, along a new first axis.
    std::optional<ValueId> gathered;
  };

  /// What one iteration hands on to the next.
  struct State {
    ValueId value = 0;
    /// Whether an iteration has changed it, and a bit for each axis whose size one has changed.
    bool varies = false;
    uint32_t growing = 0;
  };

  ControlFlow(Builder& b, const Model* subgraph, Size iterations);

  /// Whether the body runs again. May throw ValueNeeded.
  bool goes_on(Builder& b, bool may_roll);
  Operands body_inputs(Builder& b) const;
  void take_body_outputs(Builder& b, std::span<const ValueId> values);
  /// The outputs of the node.
  Outputs finish(Builder& b) const;
  void pack(Packer& packer);

  const Model* body;
  /// A list of two sizes: the iterations so far, and the most that there may be.
  ValueId counter;
  /// Only a Loop has one.
  std::optional<ValueId> condition;
  std::vector<State> states;
  std::vector<Sequence> inputs;
  std::vector<Sequence> outputs;
  bool rolls = false;
  /// Between two iterations of a loop that rolls: whether the counter allows another.
  std::optional<ValueId> has_more;
};

/// An output that was returned at its largest size, since data decides its real one. Only the first
/// `count` entries along `axis` are real.
struct Trim {
  size_t output;
  size_t axis;
  ValueId count;
};

struct Deferred {
  std::optional<ControlFlow> flow;
  std::vector<Trim> trims;

  // The importer lends these while it lowers the node.
  Containers* containers = nullptr;
  /// Lowers a subgraph on the spot, so it must not need a value that only a run can give.
  std::function<Outputs(const Model&, const Operands&)> inline_graph;
};

/// That of the node, for its lowering to fill in once it can no longer throw ValueNeeded.
Deferred& deferred(const Context& c);

}  // namespace edgewise::onnx
