// Does the shape arithmetic of exporters on formulas, as constant folding does it on numbers.
#pragma once

#include "graph/graph.h"

namespace edgewise {

/// The most elements of a tensor that are followed as sizes.
inline constexpr int64_t kMaxSizeList = 64;

/// The elements of `x`, if it is a SizeList or a small constant of whole numbers.
std::optional<Sizes> sizes_in(const Graph& graph, ValueId x);

/// The elements of what `op` gives, if some input comes from a SizeList and they are exactly sizes.
std::optional<Sizes> fold_sizes(const Graph& graph, const Op& op, std::span<const ValueId> inputs,
                                const TensorType& result);

/// 1 or 0, as a formula.
inline Size flag_if_less(Size a, Size b) { return clamp(b - a, 0, 1); }

}  // namespace edgewise
