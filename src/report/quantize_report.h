// What quantizing did to each layer.
#pragma once

#include <string>
#include <string_view>

#include "edgewise/quantize.h"

namespace edgewise {

/// A row for each layer, input and output, then the totals. It fits a terminal.
std::string quantize_table(const QuantizeReport& report);

/// The fields of QuantizeReport, under their own names.
std::string quantize_json(const QuantizeReport& report);

/// One HTML page that loads nothing else.
std::string quantize_page(const QuantizeReport& report, std::string_view model);

}  // namespace edgewise
