#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace edgewise {

/// The lines of a text file, without the space around them, whichever system saved it: UTF-8, or
/// UTF-16 with a byte-order mark; LF, CRLF or CR. Blank lines stay, so that line numbers hold.
std::vector<std::string> decode_lines(std::string_view file);

/// Without the characters of `space` at either end.
std::string_view trimmed(std::string_view text, std::string_view space = " \t");

/// Only ASCII letters change, whatever the locale.
std::string lower_case(std::string_view text);

}  // namespace edgewise
