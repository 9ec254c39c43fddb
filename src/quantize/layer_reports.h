#pragma once

#include "quantize/assemble.h"

namespace edgewise::quant {

/// Each layer's bits, and its error and clipping on a few of the held-out samples.
std::vector<LayerReport> report_layers(Assembler& assembler, const Precisions& precisions,
                                       const Workbench& bench);

}  // namespace edgewise::quant
