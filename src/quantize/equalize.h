#pragma once

#include "edgewise/quantize.h"
#include "quantize/runner.h"

namespace edgewise::quant {

/// The same function, with the channels of quantized tensors scaled to similar ranges and the
/// inverse factors in the weights that read them. This is cross-layer equalisation where a layer
/// makes the tensor, and outlier smoothing where a normalization does. The factors join the
/// producer's own weights where its activation allows, and otherwise are a Mul after it.
Graph equalize(const Graph& graph, const Workbench& bench, const QuantizeOptions& options);

}  // namespace edgewise::quant
