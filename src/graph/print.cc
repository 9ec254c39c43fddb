#include "graph/graph.h"

namespace edgewise {
namespace {

std::string show(const Graph& graph, std::span<const ValueId> values) {
  std::string text;
  for (const ValueId value : values) {
    if (!text.empty()) text += ", ";
    text += graph.constant(value) != nullptr ? "const " + to_string(graph.type(value))
                                             : fmt::format("%{}", value);
  }
  return text;
}

}  // namespace

std::string to_string(const Graph& graph) {
  std::string text;
  for (const Port& input : graph.inputs) {
    text += fmt::format("%{} = input '{}' : {}\n", input.value, input.name,
                        to_string(graph.type(input.value)));
  }
  for (const Node& node : graph.nodes) {
    text += fmt::format("{} = {}({}) {{{}}} :", show(graph, node.outputs), node.op.name(),
                        show(graph, node.inputs), to_string(node.op.attributes()));
    for (const ValueId output : node.outputs) text += ' ' + to_string(graph.type(output));
    text += '\n';
  }
  for (const Port& output : graph.outputs) {
    text +=
        fmt::format("output '{}' = {}\n", output.name, show(graph, std::span(&output.value, 1)));
  }
  return text;
}

}  // namespace edgewise
