#pragma once

#include "edgewise/quantize.h"
#include "ops/quantized.h"
#include "quantize/sites.h"

namespace edgewise::quant {

/// How every site and every layer's weights are stored.
struct Precisions {
  struct Activation {
    int bits = 8;
    /// The user chose the bits, so the search leaves them alone.
    bool is_fixed = false;
    /// Replaces the calibrated one.
    std::optional<Affine> affine;
    /// Widens the calibrated range.
    float stretch = 1;
  };
  struct Weights {
    int bits = 8;
    bool is_fixed = false;
    /// One for each filter, to replace the calibrated ones; or none.
    Floats scales;
  };

  Precisions(const Sites& sites, int activation_bits, int weight_bits)
      : activations(sites.sites.size(), {activation_bits}),
        weights(sites.layers.size(), {weight_bits}) {}

  /// A site that no layer reads is at least as precise as the one that it is computed for, or
  /// else from.
  int bits_of(const Sites& sites, size_t site) const {
    const Site& where = sites.sites[site];
    const std::optional<size_t> next = where.next ? where.next : where.previous;
    const Activation& own = activations[site];
    return next && !own.is_fixed ? std::max(own.bits, bits_of(sites, *next)) : own.bits;
  }

  bool is_int8(const Sites& sites, size_t layer) const {
    return activations[sites.layers[layer].input].bits == 8 && weights[layer].bits <= 8;
  }

  int64_t int8_macs(const Sites& sites) const {
    int64_t macs = 0;
    for (size_t i = 0; i < weights.size(); ++i)
      macs += is_int8(sites, i) ? sites.layers[i].macs : 0;
    return macs;
  }

  std::vector<Activation> activations;  ///< For each site.
  std::vector<Weights> weights;         ///< For each layer.
};

}  // namespace edgewise::quant
