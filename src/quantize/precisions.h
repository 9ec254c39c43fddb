// How many bits each tensor has, and the overrides file that sets them.
#pragma once

#include "edgewise/quantize.h"
#include "quantize/placement.h"

namespace edgewise::quant {

/// How an activation, or the weights of a layer, are stored.
struct Precision {
  int bits = 8;
  /// The user chose the bits, so the mixed-precision search leaves them alone.
  bool is_fixed = false;
  /// They replace the calibrated ones: one for an activation, or one for each filter.
  Floats scales;
  int32_t zero_point = 0;  ///< Of an activation that has `scales`.
  float stretch = 1;       ///< Widens the calibrated range of an activation.
  /// Widens it at its upper end alone, so that its values become smaller integers.
  float headroom = 1;
  /// Why it has more bits than were asked for, if the search for fragile tensors is not the cause.
  std::string_view reason;
};

struct Precisions {
  Precisions(const Placement& of, int activation_bits, int weight_bits)
      : placement(&of),
        activations(of.points.size(), {activation_bits}),
        weights(of.layers.size(), {weight_bits}),
        tables(of.tables.size(), {kFloatBits}) {}

  /// A point that no layer reads is at least as precise as the one that it is computed for, or
  /// else from.
  int bits_at(size_t point) const;
  /// Of the layers that run on integer kernels.
  int64_t int8_macs() const;
  bool is_mostly_int8() const { return int8_macs() >= 0.9 * placement->macs; }

  const Placement* placement;
  std::vector<Precision> activations;  ///< For each QDQ point.
  std::vector<Precision> weights;      ///< For each layer.
  std::vector<Precision> tables;       ///< For each table. They start in float.
};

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
void apply_overrides(std::span<const Override> overrides, Precisions& precisions);

/// As an overrides file writes it.
std::string precision_name(int activation_bits, int weight_bits);

}  // namespace edgewise::quant
