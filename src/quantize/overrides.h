#pragma once

#include "quantize/precisions.h"

namespace edgewise::quant {

/// Sets the bits of the layers that one pattern matches.
struct Override {
  /// A layer's name or one of its nodes', where * stands for any text.
  std::string pattern;
  std::optional<int> activation_bits;
  std::optional<int> weight_bits;
};

/// Reads a JSON object such as {"head": "float", "blocks.*": "a16w8", "fc": "w4"}, in its order.
std::vector<Override> read_overrides(const std::filesystem::path& path);

/// Later overrides win. Layers that read one tensor get the most bits that any of them is given.
/// Throws if a pattern matches nothing.
void apply_overrides(std::span<const Override> overrides, const Graph& graph, const Sites& sites,
                     Precisions& precisions);

/// As an overrides file spells it.
std::string precision_name(int activation_bits, int weight_bits);

}  // namespace edgewise::quant
