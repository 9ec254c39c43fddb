#include "graph/interpret.h"

namespace edgewise {

std::vector<TensorType> infer(const Op& op, const Attributes& attributes, Types inputs) {
  std::vector<TensorType> outputs = op.infer({attributes, inputs});
  for (const TensorType& type : outputs) element_count(type.shape);
  return outputs;
}

std::vector<Tensor> evaluate(const Op& op, const Attributes& attributes,
                             std::span<const Tensor> inputs) {
  std::vector<Tensor> dense_inputs, outputs;
  std::vector<TensorType> types;
  std::vector<TensorRef> input_refs, output_refs;
  for (const Tensor& input : inputs) {
    types.push_back(input.type());
    input_refs.push_back(dense_inputs.emplace_back(input.dense()).ref());
  }
  for (const TensorType& type : infer(op, attributes, types)) {
    output_refs.push_back(outputs.emplace_back(type).ref());
  }
  op.evaluate({attributes, input_refs, output_refs});
  return outputs;
}

std::vector<Tensor> interpret(const Graph& graph, std::span<const Tensor> inputs) {
  std::vector<std::optional<Tensor>> values;
  values.reserve(graph.values.size());
  for (const Value& value : graph.values) values.push_back(value.constant);
  for (size_t i = 0; i < graph.inputs.size(); ++i) values[graph.inputs[i].value] = inputs[i];
  for (const Node& node : graph.nodes) {
    std::vector<Tensor> operands;
    operands.reserve(node.inputs.size());
    for (const ValueId input : node.inputs) operands.push_back(*values[input]);
    const std::vector<Tensor> results = evaluate(find_op(node.op), node.attributes, operands);
    for (size_t i = 0; i < results.size(); ++i) values[node.outputs[i]] = results[i];
  }
  std::vector<Tensor> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Port& output : graph.outputs) outputs.push_back(values[output.value]->dense());
  return outputs;
}

void verify(const Graph& graph) {
  verify_structure(graph);
  for (const Node& node : graph.nodes) {
    in_context(node.op, [&] {
      require(infer(find_op(node.op), node.attributes, graph.types(node.inputs)) ==
                  graph.types(node.outputs),
              "its outputs do not have the types that its shape rule gives");
    });
  }
}

}  // namespace edgewise
