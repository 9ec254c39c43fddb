#pragma once

#include <string>

#include "edgewise/export.h"

namespace edgewise {

std::string export_json(const ExportReport& report);
/// For a terminal.
std::string export_table(const ExportReport& report);

}  // namespace edgewise
