#pragma once

#include <optional>
#include <span>

#include "graph/graph.h"

namespace edgewise::quant {

/// Where a tensor's channels are: element i belongs to channel i / stride % count.
struct Channels {
  int64_t count = 1;
  int64_t stride = 1;

  /// Axis 1, which is where products and pools have them.
  static Channels of(const Shape& shape);
  /// Empty unless `map`, from elements to channels, has this form.
  static std::optional<Channels> from_map(const Layout& map);
  /// Maps each of `elements` elements to its channel.
  Layout map(int64_t elements) const;

  bool operator==(const Channels&) const = default;
};

/// The channels of `value`, if its root has `in_root` and the views between keep them in order.
std::optional<Channels> viewed_channels(const Graph& graph, ValueId value, Channels in_root);

}  // namespace edgewise::quant
