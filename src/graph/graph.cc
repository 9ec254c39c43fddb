#include "graph/graph.h"

#include <numeric>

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

ValueId Graph::add_value(Value value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::add_input(std::string name, const TensorType& type) {
  return inputs.emplace_back(Port{std::move(name), add_value({type})}).value;
}

const Node& Graph::add_node(Node node, std::span<const TensorType> output_types) {
  node.outputs.clear();
  for (const TensorType& type : output_types) node.outputs.push_back(add_value({type}));
  adopt(std::move(node));
  return nodes.back();
}

void Graph::adopt(Node node) {
  for (const ValueId output : node.outputs)
    values[output].producer = static_cast<NodeId>(nodes.size());
  nodes.push_back(std::move(node));
}

Graph Graph::without_nodes() const {
  Graph result{values, {}, inputs, outputs, symbols};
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

  Graph result{.symbols = graph.symbols};
  std::vector<std::optional<ValueId>> renamed(graph.values.size());
  const auto rename = [&](ValueId value) {
    if (!renamed[value]) renamed[value] = result.add_value(graph.values[value]);
    return *renamed[value];
  };
  for (const Port& input : graph.inputs) result.inputs.push_back({input.name, rename(input.value)});
  for (const NodeId id : order) {
    if (!is_live(graph.nodes[id])) continue;
    Node node = graph.nodes[id];
    for (ValueId& input : node.inputs) input = rename(input);
    for (ValueId& output : node.outputs) output = rename(output);
    result.adopt(std::move(node));
  }
  for (const Port& port : graph.outputs) result.outputs.push_back({port.name, rename(port.value)});
  return result;
}

Graph without_dead_code(const Graph& graph) {
  std::vector<NodeId> order(graph.nodes.size());
  std::iota(order.begin(), order.end(), 0);
  return without_dead_code(graph, order);
}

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
      // Since the node was added, guards may have given equal sizes other formulas.
      const auto are_alike = [](const TensorType& a, const TensorType& b) { return agree(a, b); };
      require(std::ranges::equal(node.op.infer(graph.types(node.inputs)), graph.types(node.outputs),
                                 are_alike),
              "its outputs do not have the types that its shape rule gives");
    });
  }
  for (const Port& output : graph.outputs) read(output.value);
}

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
