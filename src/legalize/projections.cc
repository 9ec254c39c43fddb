
#include "legalize/rules.h"

namespace edgewise::rules {
namespace {

/// Whether each value is read only by Attention nodes, directly or through views.
std::vector<bool> feeds_only_attention(const Graph& graph) {
  std::vector<bool> result(graph.values.size(), true);
  for (const Port& output : graph.outputs) result[output.value] = false;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    if (node.op == Op::kAttention || (node.op == Op::kView && result[node.outputs[0]])) continue;
    for (const ValueId input : node.inputs) result[input] = false;
  }
  return result;
}

/// Linears that can become one.
struct Siblings {
  std::vector<Node> nodes;
  std::optional<ValueId> merged;
  int64_t columns_taken = 0;

  /// The next sibling's columns of the merged node.
  ValueId take(Rewriter& r, const Node& node) {
    if (!merged) {
      std::vector<ValueId> weights, biases;
      std::vector<std::string> sources;
      for (const Node& sibling : nodes) {
        weights.push_back(sibling.inputs[weighted::kWeights]);
        biases.push_back(sibling.inputs[weighted::kBias]);
        sources.insert(sources.end(), sibling.sources.begin(), sibling.sources.end());
      }
      r.set_sources(std::move(sources));
      merged = r.add(Op::kLinear, {node.inputs[0], r.concat(weights, 1), r.concat(biases, 0)});
    }
    const int64_t columns = r.shape(node.outputs[0])[1];
    columns_taken += columns;
    return r.slice(*merged, 1, columns_taken - columns, columns);
  }
};

}  // namespace

Rule merge_projections(const Graph& graph) {
  const std::vector<bool> eligible = feeds_only_attention(graph);
  std::map<std::pair<ValueId, std::string>, std::shared_ptr<Siblings>> by_input;
  std::map<ValueId, std::shared_ptr<Siblings>> by_output;
  for (const Node& node : graph.nodes) {
    if (node.op != Op::kLinear || !eligible[node.outputs[0]] || node.op.activation() ||
        node.inputs.size() > weighted::kResidual ||
        graph.constant(node.inputs[weighted::kWeights]) == nullptr ||
        graph.constant(node.inputs[weighted::kBias]) == nullptr) {
      continue;
    }
    const auto [root, view] = look_through_view(graph, node.inputs[0]);
    auto& siblings = by_input[{root, to_string(view) + to_string(graph.shape(node.inputs[0]))}];
    if (!siblings) siblings = std::make_shared<Siblings>();
    // The text shows only typical sizes.
    if (!siblings->nodes.empty() &&
        look_through_view(graph, siblings->nodes[0].inputs[0]).view != view)
      continue;
    siblings->nodes.push_back(node);
    by_output[node.outputs[0]] = siblings;
  }
  return [by_output](Rewriter& r, const Node& node) -> Result {
    const auto found = by_output.find(node.outputs[0]);
    if (found == by_output.end() || found->second->nodes.size() < 2) return std::nullopt;
    return found->second->take(r, node);
  };
}

}  // namespace edgewise::rules
