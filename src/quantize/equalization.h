#pragma once

#include "quantize/placement.h"
#include "quantize/runner.h"

namespace edgewise::quant {

/// The same function, with the channels of quantized tensors scaled to similar ranges and the
/// inverse factors in the weights that read them. This is cross-layer equalization where a layer
/// makes the tensor, and outlier smoothing where a normalization does. The factors join the
/// producer's own weights where its activation allows, and otherwise are a Mul after it.
Graph equalize(const Placement& placement, const Context& context);

}  // namespace edgewise::quant
