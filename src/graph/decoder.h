// The graph of a language model. It takes some tokens, appends to its cache (ops/cache.h), and
// gives logits.
#pragma once

#include "graph/graph.h"

namespace edgewise::decoder {

// Its inputs. Their open dimensions are its symbols, in this order.
inline constexpr size_t kTokens = 0;  ///< int64 [tokens]
inline constexpr size_t kSizes = 1;   ///< uint8 [past, rows, 0], which has only its shape to say
inline constexpr size_t kCache = 2;   ///< [pages, page size]
inline constexpr size_t kInputs = 3;

template <typename T>
struct Dimensions {
  T tokens;  ///< The new ones.
  T past;    ///< Those that the cache holds already.
  T rows;    ///< How many of the last tokens get logits.
  T pages;

  std::array<T, 4> symbols() const { return {tokens, past, rows, pages}; }
};

inline Dimensions<Size> dimensions_of(const Graph& graph) {
  const auto size = [&](size_t input, size_t axis) {
    return graph.shape(graph.inputs[input].value)[axis];
  };
  return {size(kTokens, 0), size(kSizes, 0), size(kSizes, 1), size(kCache, 0)};
}

/// For each value, whether it depends on which tokens there are, and not only on their places.
inline std::vector<bool> depends_on_tokens(const Graph& graph) {
  std::vector<bool> depends(graph.values.size());
  for (const Port& input : graph.inputs) depends[input.value] = true;
  for (const Node& node : graph.nodes) {
    const bool does =
        std::ranges::any_of(node.inputs, [&](ValueId x) -> bool { return depends[x]; });
    for (const ValueId output : node.outputs) depends[output] = does;
  }
  return depends;
}

}  // namespace edgewise::decoder
