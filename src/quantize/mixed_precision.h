#pragma once

#include "quantize/calibration.h"
#include "quantize/error_meter.h"

namespace edgewise::quant {

/// Gives more bits to the tensors whose rounding does the outputs most harm for what it saves, as
/// QuantizeOptions::error_budget describes, and returns them with the errors that are left. Throws
/// an error that names the cause if these would ruin the model.
std::pair<Precisions, OutputErrors> search_mixed_precision(const Precisions& requested,
                                                           Calibration& calibration,
                                                           OutputMeter& meter,
                                                           const Context& context);

}  // namespace edgewise::quant
