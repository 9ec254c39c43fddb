// Restricts a node to a part of its output, by the region rule of its operator.
#pragma once

#include "graph/graph.h"

namespace edgewise {

/// Reads a tensor as [outer, size, inner], and names a range of the middle axis.
struct Band {
  int64_t size = 1;
  int64_t inner = 1;
  int64_t first = 0;
  int64_t count = 0;

  bool is_along(const Band& other) const { return size == other.size && inner == other.inner; }
  /// The band's own shape. Empty unless its axis lies within one axis of `whole`.
  std::optional<Shape> shape_in(const Shape& whole) const;
  /// Its elements, as a view of `held`: a band of a tensor of `elements` that covers this one.
  Layout view_in(const Band& held, int64_t elements) const;
};

/// A node as it computes one band.
struct BandedNode {
  Op op;
  /// For each input; none where it is needed whole.
  std::vector<std::optional<Band>> inputs;
};

/// Empty if the node cannot compute `band` of its output alone.
std::optional<BandedNode> restrict_to(const Graph& graph, const Node& node, const Band& band);

}  // namespace edgewise
