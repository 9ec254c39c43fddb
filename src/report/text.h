// Users' text, made fit for a terminal.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "edgewise/report.h"

namespace edgewise {

inline constexpr size_t kTerminalWidth = 100;

/// The columns that a terminal gives to `text`: two for a wide character, none for an accent.
size_t display_width(std::string_view text);

/// Loses the middle of `text` if it is wider than `width`, which is at least 2.
std::string shortened(std::string_view text, size_t width);

/// `label`, then `text` without controls, broken into indented lines that fit a terminal.
std::string labelled(std::string_view label, std::string_view text);

/// "1 step", "2 steps".
std::string counted(size_t count, std::string_view noun);

/// Milliseconds, with the decimals that suit a time as long as `scale`.
std::string format_ms(double ms, double scale);

}  // namespace edgewise
