#include "passes/rewriter.h"

#include <numeric>

#include "base/interrupt.h"

namespace edgewise {

Graph rewrite(Graph graph, std::span<const Rule> rules) {
  Rewriter rewriter(graph);
  std::vector<ValueId> replacement(graph.values.size());
  std::iota(replacement.begin(), replacement.end(), 0);
  std::vector<NodeId> order;

  const auto original_count = static_cast<NodeId>(graph.nodes.size());
  for (NodeId id = 0; id < original_count; ++id) {
    stop_if_interrupted();
    Node& node = graph.nodes[id];
    for (ValueId& input : node.inputs) input = replacement[input];
    order.push_back(id);
    if (node.outputs.size() != 1) continue;
    const size_t first_new_node = graph.nodes.size();
    for (const Rule& rule : rules) {
      rewriter.set_sources(node.sources);
      const std::optional<ValueId> result = rule(rewriter, node);
      rewriter.readers_.resize(graph.values.size());
      if (!result) continue;
      rewriter.replace(node.outputs[0], *result, first_new_node);
      replacement[node.outputs[0]] = *result;
      break;
    }
    for (size_t added = first_new_node; added < graph.nodes.size(); ++added) {
      order.push_back(static_cast<NodeId>(added));
      rewriter.positions_.push_back(id);
    }
  }
  for (Port& output : graph.outputs) output.value = replacement[output.value];
  return without_dead_code(graph, order);
}

Rewriter::Rewriter(Graph& graph)
    : Builder(graph), readers_(graph.count_readers()), positions_(graph.nodes.size()) {
  std::iota(positions_.begin(), positions_.end(), 0);
}

int Rewriter::position(ValueId x) const {
  const NodeId node = graph_.values[x].producer;
  return node == kNoNode ? -1 : positions_[node];
}

ValueId Rewriter::view(ValueId x, const Shape& shape, const Layout& view) {
  const Viewed inner = viewed(x);
  const std::optional<Layout> merged = inner.view.through(view);
  if (!merged || inner.root == x) return Builder::view(x, shape, view);
  return this->view(inner.root, shape, *merged);
}

std::optional<double> Rewriter::scalar(ValueId x) const {
  return known(x) != nullptr ? known(x)->uniform_value() : std::nullopt;
}

const Node* Rewriter::private_producer(ValueId x) const {
  // Each absorption copies the names of all before it, so an endless chain would take cubic time.
  constexpr size_t kMostSources = 512;
  const Node* node = x < std::ssize(readers_) && readers_[x] == 1 ? graph_.producer(x) : nullptr;
  return node != nullptr && node->sources.size() < kMostSources ? node : nullptr;
}

const Node* Rewriter::private_producer(ValueId x, OpKind op) const {
  const Node* node = private_producer(x);
  return node != nullptr && node->op == op ? node : nullptr;
}

void Rewriter::replace(ValueId old_value, ValueId new_value, size_t first_new_node) {
  require<SystemError>(agree(type(old_value), type(new_value)),
                       "internal error: a rewrite changed a type");
  const int count = readers_[old_value];
  std::vector<const Node*> died;
  add_readers(new_value, count, died);
  add_readers(old_value, -count, died);

  // The first name is the one that reports show, so it should be that of the computation.
  std::ranges::stable_partition(died, [](const Node* node) {
    return !node->op.is(Op::kQuantize, Op::kDequantize, Op::kLookup, Op::kAppendCache,
                        Op::kReadCache, Op::kDequantizeBlocks);
  });
  // Views inherit from views, and computations from computations.
  for (size_t id = first_new_node; id < graph_.nodes.size(); ++id) {
    Node& heir = graph_.nodes[id];
    std::vector<std::string> sources;
    const auto inherit = [&](const Node& node) {
      for (const std::string& name : node.sources) {
        if (std::ranges::find(sources, name) == sources.end()) sources.push_back(name);
      }
    };
    for (const Node* node : died) {
      if ((node->op == Op::kView) == (heir.op == Op::kView)) inherit(*node);
    }
    if (sources.empty() || heir.op != Op::kView) inherit(heir);
    heir.sources = std::move(sources);
  }
}

// A node counts as a reader of its inputs only while it has readers itself.
void Rewriter::add_readers(ValueId x, int count, std::vector<const Node*>& died) {
  const bool was_live = readers_[x] > 0;
  readers_[x] += count;
  const Node* node = graph_.producer(x);
  if (node == nullptr || node->outputs.size() != 1 || was_live == (readers_[x] > 0)) return;
  for (const ValueId input : node->inputs) add_readers(input, was_live ? -1 : 1, died);
  if (was_live) died.push_back(node);
}

}  // namespace edgewise
