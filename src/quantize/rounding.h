#pragma once

#include "quantize/moments.h"

namespace edgewise::quant {

struct RoundingOptions {
  int bits = 8;
  bool correct_bias = true;
  /// The step of the layer's input, if it had 8 bits.
  float input_scale = 1;
  /// One for each filter, if they are not to be chosen.
  std::span<const double> scales;
};

struct RoundedLayer {
  /// Floats that are whole multiples of their filter's scale.
  Tensor weights;
  Floats scales;
  Tensor bias;
};

/// Rounds weights symmetrically, with a scale for each filter. Where `moments` has blocks, each
/// weight's error is passed on to the later weights whose inputs correlate with its own (GPTQ, in
/// its LDL form), so that the errors cancel in the sum.
RoundedLayer round_layer(const Tensor& weights, const Tensor& bias, const PatchMoments& moments,
                         const RoundingOptions& options);

}  // namespace edgewise::quant
