// The sensitivity of an activation, or of a layer's weights, is the noise that it puts into the
// outputs when it alone is rounded. Such noises are independent, so their powers add.
#pragma once

#include "quantize/calibration.h"
#include "quantize/error_meter.h"

namespace edgewise::quant {

/// Of a tensor that can get more bits: the activation at a QDQ point, or the weights of a layer.
struct Sensitivity {
  auto& in(auto& precisions) const {
    return is_activation ? precisions.activations[index] : precisions.weights[index];
  }
  bool operator==(const Sensitivity& other) const {
    return is_activation == other.is_activation && index == other.index;
  }

  bool is_activation;
  size_t index;
  int64_t elements;
  /// What the tensor adds to the outputs' noise ratio, at its present bits.
  double noise = 0;
};

/// Tries versions of a model on the held-out samples.
struct Trials {
  /// As it would be written.
  OutputErrors measure(const Precisions& precisions) const {
    return meter.measure(*calibration.runner(precisions, Fidelity::kFile));
  }
  /// With only these tensors rounded.
  double noise_of(std::span<const Sensitivity> tensors, const Precisions& precisions) const;
  /// Sets the noise of each. It measures runs of neighbours together, and halves only the noisy
  /// ones, so the tensors of a quiet run get equal shares of its noise.
  void find_noises(std::span<Sensitivity> tensors, const Precisions& precisions) const;

  Calibration& calibration;
  OutputMeter& meter;
  const Context& context;
};

}  // namespace edgewise::quant
