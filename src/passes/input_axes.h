// Finds what a graph takes the axes of its inputs for.
#pragma once

#include <map>

#include "graph/graph.h"

namespace edgewise {

/// Where an image has its channels. Its spatial axes are the others from `first` on, so the
/// channels are either axis `first` or the last.
struct ImageAxes {
  size_t first = 1;
  bool has_channels_last = false;

  bool operator==(const ImageAxes&) const = default;
};

struct InputAxes {
  /// Set if convolutions or pools slide along two or more axes of the input, and all agree.
  std::optional<ImageAxes> image;
  /// Whether axis 1 counts the matrices of a matmul of two activations, as attention's heads do.
  bool has_heads = false;
};

/// By the name of the input.
std::map<std::string, InputAxes> find_input_axes(const Graph& graph);

}  // namespace edgewise
