#include "graph/graph.h"

namespace edgewise {

void verify(const Graph& graph) {
  std::vector<bool> defined(graph.values.size());
  const auto exists = [&](ValueId id) { return id >= 0 && id < std::ssize(graph.values); };
  const auto define = [&](ValueId id, NodeId producer) {
    require(exists(id) && !defined[id] && graph.values[id].producer == producer,
            "value %{} is not defined exactly once", id);
    defined[id] = true;
  };
  const auto read = [&](ValueId id) {
    require(exists(id) && defined[id], "value %{} is read before it is defined", id);
  };

  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const Tensor* constant = graph.constant(id);
    if (constant == nullptr) continue;
    define(id, kNoNode);
    require(constant->type() == graph.type(id), "constant %{} has the wrong type", id);
  }
  for (const Port& input : graph.inputs) define(input.value, kNoNode);
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    for (const ValueId input : node.inputs) read(input);
    for (const ValueId output : node.outputs) define(output, id);
    in_context(node.op.name(), [&] {
      require(node.op.infer(graph.types(node.inputs)) == graph.types(node.outputs),
              "its outputs do not have the types that its shape rule gives");
    });
  }
  for (const Port& output : graph.outputs) read(output.value);
}

}  // namespace edgewise
