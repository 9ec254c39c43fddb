#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace edgewise::cli {

using Json = nlohmann::ordered_json;

/// Prints a remark to standard error.
void notice(std::string_view text);

/// Prints to standard output. Bytes that are not UTF-8, which names may hold, become U+FFFD.
void print_json(const Json& json);

/// A name from a file, as valid UTF-8 and with no control character left to garble the terminal.
std::string printable(std::string_view name);

}  // namespace edgewise::cli
