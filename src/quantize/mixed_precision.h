#pragma once

#include "quantize/assemble.h"
#include "quantize/error_meter.h"

namespace edgewise::quant {

/// Turns an assembled graph into the one that a reader of the output file will run.
using RoundTrip = std::function<Graph(const Graph&)>;

/// Gives more bits to the sites and weights whose rounding does the outputs most harm for what it
/// saves, as QuantizeOptions::error_budget describes, and returns the errors that are left. Throws
/// an Error that names the cause if these would ruin the model.
OutputErrors raise_fragile_layers(Assembler& assembler, Precisions& precisions, OutputMeter& meter,
                                  const RoundTrip& as_written, const Workbench& bench,
                                  const QuantizeOptions& options);

}  // namespace edgewise::quant
