#include "graph/graph.h"

#include <numeric>

namespace edgewise {

ValueId Graph::add_input(std::string name, const TensorType& type) {
  values.push_back({type});
  inputs.push_back({std::move(name), static_cast<ValueId>(values.size() - 1)});
  return inputs.back().value;
}

ValueId Graph::add_constant(Tensor tensor) {
  values.push_back({tensor.type(), kNoNode, std::move(tensor)});
  return static_cast<ValueId>(values.size() - 1);
}

const Node& Graph::add_node(Node node, std::span<const TensorType> output_types) {
  node.outputs.clear();
  for (const TensorType& type : output_types) {
    node.outputs.push_back(static_cast<ValueId>(values.size()));
    values.push_back({type, static_cast<NodeId>(nodes.size())});
  }
  return nodes.emplace_back(std::move(node));
}

void Graph::adopt(Node node) {
  for (const ValueId output : node.outputs)
    values[output].producer = static_cast<NodeId>(nodes.size());
  nodes.push_back(std::move(node));
}

Graph Graph::without_nodes() const {
  Graph result{values, {}, inputs, outputs};
  for (Value& value : result.values) value.producer = kNoNode;
  return result;
}

std::vector<TensorType> Graph::types(std::span<const ValueId> ids) const {
  std::vector<TensorType> result;
  result.reserve(ids.size());
  for (const ValueId id : ids) result.push_back(type(id));
  return result;
}

const Tensor* Graph::constant(ValueId value) const {
  const std::optional<Tensor>& tensor = values[value].constant;
  return tensor ? &*tensor : nullptr;
}

const Node* Graph::producer(ValueId value) const {
  const NodeId node = values[value].producer;
  return node == kNoNode ? nullptr : &nodes[node];
}

const Node* Graph::producer(ValueId value, OpKind op) const {
  const Node* node = producer(value);
  return node != nullptr && node->op == op ? node : nullptr;
}

std::vector<int> Graph::count_readers() const {
  std::vector<int> readers(values.size());
  for (const Node& node : nodes) {
    for (const ValueId input : node.inputs) ++readers[input];
  }
  for (const Port& output : outputs) ++readers[output.value];
  return readers;
}

Viewed look_through_view(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value, Op::kView);
  if (node == nullptr) return {value, Layout::identity(graph.type(value).count())};
  return {node->inputs[0], view_of(node->op)};
}

Graph without_dead_code(const Graph& graph, std::span<const NodeId> order) {
  std::vector<bool> needed(graph.values.size());
  const auto is_live = [&](const Node& node) {
    return std::ranges::any_of(node.outputs, [&](ValueId value) { return needed[value]; });
  };
  for (const Port& output : graph.outputs) needed[output.value] = true;
  for (size_t i = order.size(); i-- > 0;) {
    const Node& node = graph.nodes[order[i]];
    if (!is_live(node)) continue;
    for (const ValueId input : node.inputs) needed[input] = true;
  }

  Graph result;
  std::vector<std::optional<ValueId>> renamed(graph.values.size());
  const auto rename = [&](ValueId value) {
    if (!renamed[value]) {
      renamed[value] = static_cast<ValueId>(result.values.size());
      result.values.push_back(graph.values[value]);
    }
    return *renamed[value];
  };
  for (const Port& input : graph.inputs) result.inputs.push_back({input.name, rename(input.value)});
  for (const NodeId id : order) {
    if (!is_live(graph.nodes[id])) continue;
    Node& node = result.nodes.emplace_back(graph.nodes[id]);
    for (ValueId& input : node.inputs) input = rename(input);
    for (ValueId& output : node.outputs) {
      output = rename(output);
      result.values[output].producer = static_cast<NodeId>(result.nodes.size() - 1);
    }
  }
  for (const Port& port : graph.outputs) result.outputs.push_back({port.name, rename(port.value)});
  return result;
}

Graph without_dead_code(const Graph& graph) {
  std::vector<NodeId> order(graph.nodes.size());
  std::iota(order.begin(), order.end(), 0);
  return without_dead_code(graph, order);
}

}  // namespace edgewise
