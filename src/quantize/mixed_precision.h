#pragma once

#include "quantize/assemble.h"

namespace edgewise::quant {

/// Gives more bits to the sites and weights whose rounding does the outputs most harm for what it
/// saves, as QuantizeOptions::error_budget describes. Returns the noise ratio that is left in the
/// worst output, which exceeds the budget only if all that could be raised is float.
double raise_fragile_layers(Assembler& assembler, Precisions& precisions, const Workbench& bench,
                            std::optional<double> error_budget);

}  // namespace edgewise::quant
