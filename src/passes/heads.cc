// Makes one node of several that attention runs side by side: its heads, and its projections.
#include <map>
#include <memory>

#include "ops/convolution.h"
#include "passes/rules.h"

namespace edgewise::rules {
namespace {

/// [parts, elements of each], if that takes no copy at run time.
Result stack(Rewriter& r, const std::vector<ValueId>& parts) {
  const TensorType& type = r.type(parts[0]);
  const int64_t count = std::ssize(parts);
  if (!std::ranges::all_of(parts, [&](ValueId x) { return r.type(x) == type; }))
    return std::nullopt;
  if (std::ranges::all_of(parts, [&](ValueId x) { return r.known(x) != nullptr; })) {
    const Shape row = {1, type.count()};
    std::vector<ValueId> rows;
    rows.reserve(count);
    for (const ValueId part : parts) rows.push_back(r.reshape(part, row));
    const bool same =
        std::ranges::all_of(parts, [&](ValueId x) { return *r.known(x) == *r.known(parts[0]); });
    return same ? r.broadcast(rows[0], {count, type.count()}) : r.concat(rows, 0);
  }

  const Viewed first = r.viewed(parts[0]);
  const int64_t distance = r.viewed(parts[1]).view.offset() - first.view.offset();
  for (int64_t i = 0; i < count; ++i) {
    const Viewed part = r.viewed(parts[i]);
    if (part.root != first.root || part.view != first.view.shifted(i * distance))
      return std::nullopt;
  }
  if (first.view.modes().full()) return std::nullopt;
  Modes modes = first.view.modes();
  modes.insert(0, {count, distance});
  return r.view(first.root, {count, type.count()}, Layout(modes, first.view.offset()));
}

/// Views [a, b, rest] as [b, a, rest].
ValueId swap_outer_axes(Rewriter& r, ValueId x, int64_t a, int64_t b) {
  return r.transpose(r.reshape(x, {a, b, r.type(x).count() / (a * b)}), {1, 0, 2});
}

/// As stack(), for parts that are the same view of the results of like batched products.
Result stack_products(Rewriter& r, const std::vector<ValueId>& parts) {
  const Viewed first = r.viewed(parts[0]);
  const Node* model = r.private_producer(first.root);
  if (model == nullptr || (model->op != "Attention" && model->op != "MatMul") ||
      first.view.modes().full()) {
    return std::nullopt;
  }
  std::vector<std::vector<ValueId>> operands(model->inputs.size());
  for (const ValueId part : parts) {
    const std::optional<Viewed> result = r.privately_viewed(part);
    const Node* head = result ? r.private_producer(result->root, model->op) : nullptr;
    if (head == nullptr || result->view != first.view || r.type(part) != r.type(parts[0]) ||
        head->attributes != model->attributes || head->inputs.size() != operands.size()) {
      return std::nullopt;
    }
    for (size_t i = 0; i < operands.size(); ++i) operands[i].push_back(head->inputs[i]);
  }

  // Heads go inside the batch, as in the batched spelling.
  const int64_t heads = std::ssize(parts), batch = r.shape(first.root)[0];
  std::vector<ValueId> inputs;
  for (const std::vector<ValueId>& per_head : operands) {
    const Result stacked = stack(r, per_head);
    if (!stacked) return std::nullopt;
    Shape shape = r.shape(per_head[0]);
    shape[0] *= heads;
    inputs.push_back(r.reshape(swap_outer_axes(r, *stacked, heads, batch), shape));
  }
  const ValueId all = swap_outer_axes(r, r.add(model->op, inputs, model->attributes), batch, heads);
  Modes modes = first.view.modes();
  modes.insert(0, {heads, r.type(first.root).count()});
  return r.view(all, {heads, first.view.count()}, Layout(modes, first.view.offset()));
}

/// Whether each value is read only by Attention nodes, directly or through views.
std::vector<bool> feeds_only_attention(const Graph& graph) {
  std::vector<bool> result(graph.values.size(), true);
  for (const Port& output : graph.outputs) result[output.value] = false;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    if (node.op == "Attention" || (node.op == "View" && result[node.outputs[0]])) continue;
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
      merged = r.add("Linear", {node.inputs[0], r.concat(weights, 1), r.concat(biases, 0)});
    }
    const int64_t columns = r.shape(node.outputs[0])[1];
    columns_taken += columns;
    return r.slice(*merged, 1, columns_taken - columns, columns);
  }
};

}  // namespace

Result batch_heads(Rewriter& r, const Node& node) {
  if (node.op != "Concat" || node.inputs.size() < 2) return std::nullopt;
  Result stacked = stack(r, node.inputs);
  if (!stacked) stacked = stack_products(r, node.inputs);
  if (!stacked) return std::nullopt;
  const Shape& shape = r.shape(node.outputs[0]);
  const int64_t outer = element_count(shape.before(node.attributes.integer("axis")));
  return r.reshape(swap_outer_axes(r, *stacked, std::ssize(node.inputs), outer), shape);
}

Rule merge_projections(const Graph& graph) {
  const std::vector<bool> eligible = feeds_only_attention(graph);
  std::map<std::tuple<ValueId, Ints, int64_t, int64_t>, std::shared_ptr<Siblings>> by_input;
  std::map<ValueId, std::shared_ptr<Siblings>> by_output;
  for (const Node& node : graph.nodes) {
    if (node.op != "Linear" || !eligible[node.outputs[0]] || node.attributes.has("activation") ||
        node.inputs.size() > weighted::kResidual ||
        graph.constant(node.inputs[weighted::kWeights]) == nullptr ||
        graph.constant(node.inputs[weighted::kBias]) == nullptr) {
      continue;
    }
    const auto [root, view] = look_through_view(graph, node.inputs[0]);
    auto& siblings =
        by_input[{root, flatten_modes(view), view.offset(), graph.shape(node.inputs[0])[1]}];
    if (!siblings) siblings = std::make_shared<Siblings>();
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
