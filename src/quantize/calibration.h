// Observes a float graph on the samples, and makes quantized versions of it from what it saw.
#pragma once

#include "quantize/precisions.h"
#include "quantize/ranges.h"
#include "quantize/rounding.h"
#include "quantize/runner.h"
#include "quantize/subject.h"

namespace edgewise::quant {

/// Its size does not depend on the number of samples. It remembers the ranges and the rounded
/// weights that the versions share.
class Calibration {
 public:
  /// Runs every calibration sample through the model once. The arguments must outlive it.
  Calibration(const Subject& subject, const Placement& placement, const Context& context);

  /// Puts in float what has been seen to hold infinities, NaN or a mask's huge values.
  void spare_masks(Precisions& precisions) const;
  /// Those that give the model these precisions.
  Edits edits(const Precisions& precisions);
  std::unique_ptr<Runner> runner(const Precisions& precisions, Fidelity fidelity) {
    return subject_.runner(edits(precisions), fidelity);
  }

  const Histogram& histogram(size_t point) const { return histograms_[point]; }
  /// Requires that the point does not stay float.
  Affine affine(const Precisions& precisions, size_t point);
  /// Requires that a version with so many bits was built.
  const RoundedLayer& rounded(size_t layer, int bits) const { return rounded_.at({layer, bits}); }

 private:
  Affine calibrated_affine(size_t point, int bits);
  void round_new_weights(const Precisions& precisions);

  const Subject& subject_;
  const Placement& placement_;
  const Context& context_;
  std::vector<Histogram> histograms_;  ///< For each QDQ point.
  std::vector<uint8_t> has_masks_;     ///< For each QDQ point.
  std::vector<PatchMoments> moments_;  ///< For each layer.
  // By index and bits.
  std::map<std::pair<size_t, int>, Affine> affines_;
  std::map<std::pair<size_t, int>, RoundedLayer> rounded_;
  std::map<size_t, Int8Table> tables_;
};

}  // namespace edgewise::quant
