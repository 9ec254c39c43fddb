// What a lowering leaves for the importer to finish. Branches and loops are unrolled, so the
// importer steps into their subgraphs.
#pragma once

#include "frontend/lowering.h"

namespace edgewise::onnx {

/// An If, a Loop or a Scan between two iterations. An If runs its chosen branch once.
struct ControlFlow {
  /// A tensor that is taken apart, or put together, one slice in each iteration.
  struct Sequence {
    int64_t axis = 0;
    bool is_reversed = false;
    /// The whole of an input, or the slices of an output.
    std::vector<ValueId> values;
  };

  /// Whether the body runs again. May throw ValueNeeded.
  bool goes_on(const Builder& b) const;
  Operands body_inputs(Builder& b) const;
  void take_body_outputs(std::span<const ValueId> values);
  /// The outputs of the node.
  Outputs finish(Builder& b) const;
  void for_each_value(const std::function<void(ValueId&)>& visit);

  const Model* body;
  int64_t iterations = 1;
  int64_t iteration = 0;
  /// Only a Loop has one.
  std::optional<ValueId> condition;
  /// What one iteration hands on to the next.
  std::vector<ValueId> states;
  std::vector<Sequence> inputs;
  std::vector<Sequence> outputs;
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
};

/// That of the node, for its lowering to fill in once it can no longer throw ValueNeeded.
Deferred& deferred(const Context& c);

}  // namespace edgewise::onnx
