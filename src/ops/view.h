#pragma once

#include "base/attributes.h"
#include "base/layout.h"
#include "graph/graph.h"

namespace edgewise {

/// The attributes of a View node, which stands for any reshape, transpose, slice or broadcast.
Attributes view_attributes(const Shape& shape, const Layout& view);
Layout view_of(const Attributes& attributes);

/// A value as a view of another.
struct Viewed {
  ValueId root;
  Layout view;
};

/// Looks through the View node that makes `value`. Without one, a value is its own root.
Viewed look_through_view(const Graph& graph, ValueId value);

/// Throws unless `modes` and `offset`, which may come from a file, address `count` elements within
/// positions 0 to `limit`. `modes` alternates extent and stride.
Layout checked_layout(std::span<const int64_t> modes, int64_t offset, int64_t count, int64_t limit);
Ints flatten_modes(const Layout& layout);

}  // namespace edgewise
