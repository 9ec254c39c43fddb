#pragma once

#include "quantize/sensitivity.h"

namespace edgewise::quant {

/// All of the report but the sizes of the files. `errors` are those of `precisions`.
QuantizeReport make_report(const Subject& subject, const Precisions& precisions,
                           const OutputErrors& errors, const Trials& trials);

/// Times one held-out sample in both, in alternating turns.
void report_speed(Runner& before, Runner& after, const Context& context, QuantizeReport& report);

/// Tells of what the user would not expect from the result.
void give_notices(const QuantizeReport& report, const OutputErrors& errors,
                  const QuantizeOptions& options);

}  // namespace edgewise::quant
