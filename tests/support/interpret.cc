#include "support/interpret.h"

namespace edgewise {

std::vector<Tensor> interpret(const Graph& graph, std::span<const Tensor> inputs) {
  std::vector<std::optional<Tensor>> values;
  values.reserve(graph.values.size());
  for (const Value& value : graph.values) values.push_back(value.constant);
  for (size_t i = 0; i < graph.inputs.size(); ++i) values[graph.inputs[i].value] = inputs[i];
  for (const Node& node : graph.nodes) {
    std::vector<Tensor> operands;
    operands.reserve(node.inputs.size());
    for (const ValueId input : node.inputs) operands.push_back(*values[input]);
    const std::vector<Tensor> results = node.op.evaluate(operands);
    for (size_t i = 0; i < results.size(); ++i) values[node.outputs[i]] = results[i];
  }
  std::vector<Tensor> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Port& output : graph.outputs) outputs.push_back(values[output.value]->dense());
  return outputs;
}

}  // namespace edgewise
