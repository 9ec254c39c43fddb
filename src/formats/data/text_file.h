#pragma once

#include "edgewise/file.h"

namespace edgewise {

/// Without the characters of `space` at either end.
std::string_view trimmed(std::string_view text, std::string_view space = " \t");

/// Only ASCII letters change, whatever the locale.
std::string lower_case(std::string_view text);

}  // namespace edgewise
