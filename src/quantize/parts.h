#pragma once

#include <functional>
#include <string>

#include "quantize/precisions.h"

namespace edgewise::quant {

/// Something that can get more bits: a site, or a layer's weights.
struct Part {
  bool is_site;
  size_t index;
  /// What it adds to the outputs' noise ratio, at its present bits.
  double noise = 0;

  int& bits(Precisions& precisions) const {
    return is_site ? precisions.activations[index].bits : precisions.weights[index].bits;
  }
  bool is_fixed(const Precisions& precisions) const {
    return is_site ? precisions.activations[index].is_fixed : precisions.weights[index].is_fixed;
  }

  /// All in float, but for this part, which is as in `precisions`.
  Precisions alone(const Sites& sites, const Precisions& precisions) const;
  int64_t elements(const Graph& graph, const Sites& sites) const;
  /// For messages, such as "the input of layer 'stem'".
  std::string name(const Graph& graph, const Sites& sites) const;
};

std::vector<Part> parts_where(const Sites& sites,
                              const std::function<bool(const Part&)>& is_wanted);

}  // namespace edgewise::quant
