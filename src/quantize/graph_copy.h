#pragma once

#include "graph/builder.h"

namespace edgewise::quant {

/// Copies a graph node by node, so that the caller can change nodes and put others between them.
class GraphCopy {
 public:
  explicit GraphCopy(const Graph& original) : original_(original), copies_(original.values.size()) {
    for (const Port& input : original.inputs) {
      copies_[input.value] = graph.add_input(input.name, original.type(input.value));
    }
    for (size_t id = 0; id < original.values.size(); ++id) {
      if (const auto& constant = original.values[id].constant) {
        copies_[id] = graph.add_constant(*constant);
        graph.values[copies_[id]].quantization = original.values[id].quantization;
      }
    }
  }

  /// What later nodes will read in place of the original's `value`.
  ValueId& operator[](ValueId value) { return copies_[value]; }

  /// `original`, reading the copies of its inputs. It has yet to be added.
  Node draft(const Node& original) {
    builder.set_sources(original.sources);
    Node node = original;
    for (ValueId& input : node.inputs) input = copies_[input];
    return node;
  }

  void add(Node draft) {
    const std::vector<ValueId> outputs = draft.outputs;
    const Node& added = graph.add_node(std::move(draft), original_.types(outputs));
    for (size_t i = 0; i < outputs.size(); ++i) copies_[outputs[i]] = added.outputs[i];
  }

  void add_outputs() {
    for (const Port& port : original_.outputs)
      graph.outputs.push_back({port.name, copies_[port.value]});
  }

  Graph graph;
  Builder builder{graph};

 private:
  const Graph& original_;
  std::vector<ValueId> copies_;
};

}  // namespace edgewise::quant
