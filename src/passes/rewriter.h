#pragma once

#include <functional>

#include "graph/builder.h"

namespace edgewise {

class Rewriter;

/// Looks at one node, whose inputs have been rewritten already, and may build a value to replace
/// its output. A rule never edits anything, so it cannot disturb another reader.
using Rule = std::function<std::optional<ValueId>(Rewriter&, const Node&)>;

/// Offers each node, in order, to the first rule that takes it, and drops what is left dead.
/// Source names move from the nodes that die to the nodes that replace them.
Graph rewrite(Graph graph, std::span<const Rule> rules);

/// The builder that rules use. It also answers their questions about the graph.
class Rewriter : public Builder {
 public:
  /// Merges with the view that makes `x`, if there is one and they compose.
  ValueId view(ValueId x, const Shape& shape, const Layout& view) override;

  const Tensor* known(ValueId x) const { return graph_.constant(x); }
  /// The value of a constant that is one number throughout.
  std::optional<double> scalar(ValueId x) const;
  Viewed viewed(ValueId x) const { return look_through_view(graph_, x); }
  /// The same, if `x` has one reader.
  std::optional<Viewed> privately_viewed(ValueId x) const {
    return readers(x) == 1 ? std::optional(viewed(x)) : std::nullopt;
  }

  /// Grows with the time at which `x` is computed. Inputs and constants come first.
  int position(ValueId x) const;
  int readers(ValueId x) const { return readers_[x]; }
  /// The node that makes `x`, if `x` has one reader. Only such a node can be absorbed.
  const Node* private_producer(ValueId x) const;
  const Node* private_producer(ValueId x, OpKind op) const;

 private:
  friend Graph rewrite(Graph graph, std::span<const Rule> rules);
  explicit Rewriter(Graph& graph);

  void replace(ValueId old_value, ValueId new_value, size_t first_new_node);
  void add_readers(ValueId x, int count, std::vector<const Node*>& died);

  std::vector<int> readers_;
  std::vector<int> positions_;  ///< For each node, the original node that it is or replaces.
};

}  // namespace edgewise
