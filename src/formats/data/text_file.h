#pragma once

#include "edgewise/file.h"

namespace edgewise {

/// Without the characters of `space` at either end.
std::string_view trimmed(std::string_view text, std::string_view space = " \t");

/// A cell that starts with a quote may hold the separator, and doubles its own quotes.
/// Spaces around cells and empty cells at the end are dropped.
std::vector<std::string> split_cells(std::string_view line, std::string_view separator);

/// Only ASCII letters change, whatever the locale.
std::string lower_case(std::string_view text);

}  // namespace edgewise
