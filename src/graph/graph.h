#pragma once

#include <deque>

#include "base/float16.h"
#include "base/symbols.h"
#include "ops/movement.h"

namespace edgewise {

using ValueId = int32_t;
using NodeId = int32_t;
inline constexpr NodeId kNoNode = -1;

/// real = (stored - zero_point) * scale, with one pair in all or one for each index along `axis`.
struct Quantization {
  Floats scales;
  Ints zero_points;
  int64_t axis = 0;
  int bits = 8;  ///< Only graphs on their way to an ONNX file set it. Containers lack it.

  bool operator==(const Quantization&) const = default;
};

/// A tensor: a graph input, a constant or a node's output. It has no layout, which is the planner's
/// choice. A constant has open sizes only where it is broadcast.
struct Value {
  TensorType type;
  NodeId producer = kNoNode;
  std::optional<Tensor> constant;
  std::optional<Quantization> quantization;
};

struct Node {
  Op op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  /// The names of the model's nodes that this one stands for.
  std::vector<std::string> sources;
  /// The planner sets it, for runtimes that compute in float16.
  HalfHazard half_hazard = HalfHazard::kNone;

  /// What messages call it.
  std::string_view name() const { return sources.empty() ? op.name() : sources[0]; }
};

/// A named input or output of a graph.
struct Port {
  std::string name;
  ValueId value = 0;
};

/// Nodes in an order in which they can run. References stay valid while the graph grows.
struct Graph {
  std::deque<Value> values;
  std::deque<Node> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// Null unless it has open sizes.
  std::shared_ptr<Symbols> symbols;

  ValueId add_value(Value value);
  ValueId add_input(std::string name, const TensorType& type);
  ValueId add_constant(Tensor x) { return add_value({x.type(), kNoNode, std::move(x)}); }
  /// Appends `node`, with a new value for each of its outputs.
  const Node& add_node(Node node, std::span<const TensorType> output_types);

  /// Appends `node`, whose outputs exist already.
  void adopt(Node node);
  /// A copy with the same values and ports, in which no value has a producer yet.
  Graph without_nodes() const;

  const TensorType& type(ValueId value) const { return values[value].type; }
  const Shape& shape(ValueId value) const { return type(value).shape; }
  std::vector<TensorType> types(std::span<const ValueId> ids) const;
  /// Null unless `value` is a constant.
  const Tensor* constant(ValueId value) const;
  /// Null for inputs and constants.
  const Node* producer(ValueId value) const;
  /// Null unless an `op` node makes `value`.
  const Node* producer(ValueId value, OpKind op) const;

  /// See Op::regions().
  Regions regions(const Node& node) const { return node.op.regions(types(node.inputs)); }

  /// How often each value is read. Being a graph output counts as once.
  std::vector<int> count_readers() const;
};

/// A value as a view of another.
struct Viewed {
  ValueId root;
  Layout view;
};

/// Looks through the View node that makes `value`. Without one, a value is its own root.
Viewed look_through_view(const Graph& graph, ValueId value);

/// The stored tensor that `value` is, or is a view of through any number of View nodes.
inline ValueId root_of(const Graph& graph, ValueId value) {
  while (const Node* view = graph.producer(value, Op::kView)) value = view->inputs[0];
  return value;
}

/// A copy with the nodes of `order`, less those that no output needs, and with no unused value.
Graph without_dead_code(const Graph& graph, std::span<const NodeId> order);
Graph without_dead_code(const Graph& graph);

/// Throws unless every value is defined once, before it is read, and has the type that
/// its shape rule gives.
void verify(const Graph& graph);

/// One line for each node.
std::string to_string(const Graph& graph);

}  // namespace edgewise
