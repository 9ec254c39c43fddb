#pragma once

#include "base/layout.h"

namespace edgewise {

/// One step of a view, of a kind that other formats have an operator for.
struct Move {
  enum class Kind : uint8_t {
    kReshape,
    kTranspose,  ///< Axis i of the result is axis order[i].
    kSlice,      ///< Axis i keeps shape[i] elements, from starts[i], steps[i] apart.
    kExpand,     ///< Axes of one element are repeated. The rank stays.
  };

  Kind kind = Kind::kReshape;
  Shape shape;  ///< Of the result.
  Dims order;
  Dims starts;
  Dims steps;  ///< They may be negative.
};

/// The moves that make `view` of a tensor of shape `from`, in shape `to`, with no idle ones.
/// Nothing between `from` and `to` has more than `max_rank` axes, which is at least 4: a window
/// partition or a pixel shuffle becomes several transposes. Empty if only a gather can say it, as
/// when windows overlap.
std::optional<std::vector<Move>> view_as_moves(const Shape& from, const Layout& view,
                                               const Shape& to, size_t max_rank = kMaxRank);

}  // namespace edgewise
