#pragma once

#include <functional>

namespace edgewise::cli {

/// Returns what the arguments ask for, ready to call. Throws UsageError.
std::function<void()> parse_command_line(int argc, const char* const* argv);

}  // namespace edgewise::cli
