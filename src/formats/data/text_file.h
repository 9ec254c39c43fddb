#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace edgewise {

/// The lines of a text file, without the space around them, whichever system saved it: UTF-8, or
/// UTF-16 with a byte-order mark; LF, CRLF or CR. Blank lines stay, so that line numbers hold.
std::vector<std::string> decode_lines(std::string_view file);

}  // namespace edgewise
