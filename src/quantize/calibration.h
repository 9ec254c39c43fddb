// Observes a float graph on the samples, and makes quantized versions of it from what it saw.
#pragma once

#include "quantize/precisions.h"
#include "quantize/ranges.h"
#include "quantize/rounding.h"
#include "quantize/runner.h"

namespace edgewise::quant {

/// Its size does not depend on the number of samples. It remembers the ranges and the rounded
/// weights that the versions share.
class Calibration {
 public:
  /// Runs every calibration sample through the graph once. Both arguments must outlive it.
  Calibration(const Placement& placement, const Context& context);

  /// Float primitives, Quantize and Dequantize, and constants that carry their quantization. The
  /// values of the float graph keep their numbers.
  Graph insert_qdq(const Precisions& precisions);

  /// Requires that the point does not stay float.
  Affine affine(const Precisions& precisions, size_t point);
  /// Requires that a version with so many bits was built.
  const RoundedLayer& rounded(size_t layer, int bits) const { return rounded_.at({layer, bits}); }

 private:
  Affine calibrated_affine(size_t point, int bits);
  void round_new_weights(const Precisions& precisions);

  const Placement& placement_;
  const Context& context_;
  std::vector<Histogram> histograms_;  ///< For each QDQ point.
  std::vector<PatchMoments> moments_;  ///< For each layer.
  // By index and bits.
  std::map<std::pair<size_t, int>, Affine> affines_;
  std::map<std::pair<size_t, int>, RoundedLayer> rounded_;
};

}  // namespace edgewise::quant
