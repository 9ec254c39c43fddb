// Asks the planner what makes a quantized model fast on one instruction set.
#pragma once

#include "quantize/sensitivity.h"

namespace edgewise::quant {

/// Gives float inputs to the runs of layers that `target` is expected to compute faster so. Their
/// weights stay rounded. False if it has changed nothing.
bool spare_slow_layers(Precisions& precisions, Calibration& calibration, const Backend& target);

/// Some kernels are fastest on inputs that lie near their zero point. This gives those inputs wider
/// ranges as far as the outputs hardly notice, and updates `errors`.
void leave_headroom(Precisions& precisions, OutputErrors& errors, const Trials& trials,
                    const Backend& target);

}  // namespace edgewise::quant
