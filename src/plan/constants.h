#pragma once

#include <map>

#include "graph/graph.h"
#include "program/backend.h"

namespace edgewise {

/// Collects the recipes for a plan's constants. Steps that pack a constant alike share one.
class Constants {
 public:
  explicit Constants(const Graph& graph) : graph_(graph) {}

  /// Gives `operand` its place. The constant is stored in the operand's own layout.
  void place(ValueId value, Operand& operand, const WeightTransform& transform = nullptr);

  /// A layout in the order of `wanted` that stores only once what `value` broadcasts. Empty if it
  /// broadcasts nothing, or there is no such layout.
  std::optional<Layout> compact_layout(ValueId value, const Layout& wanted) const;

  std::vector<WeightRecipe> take_recipes() { return std::move(recipes_); }

 private:
  const Graph& graph_;
  std::vector<WeightRecipe> recipes_;
  std::multimap<ValueId, int64_t> by_value_;
};

}  // namespace edgewise
