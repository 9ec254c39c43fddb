// Traces the elements of an output back to the filters that compute them.
#pragma once

#include "graph/graph.h"

namespace edgewise::quant {

/// Sorts a tensor's elements into channels, each of which holds one quantity in one unit: what one
/// filter of a last layer gives, wherever reshapes and concatenations have put it.
struct OutputChannels {
  enum class Kind : uint8_t {
    kNumber,
    kSquashed,  ///< It has been through a Sigmoid, a Softmax or the like.
    kLabel,     ///< It has been an integer or a truth value.
  };

  std::vector<Kind> kinds;          ///< For each channel. Some may have no element.
  std::vector<int32_t> of_element;  ///< In row-major order.
};

OutputChannels trace_channels(const Graph& graph, ValueId value);

}  // namespace edgewise::quant
