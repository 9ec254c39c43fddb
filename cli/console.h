#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace edgewise::cli {

using Json = nlohmann::ordered_json;

/// Prints a remark to standard error.
void notice(std::string_view text);
inline void ignore_notice(std::string_view /*text*/) {}

/// Prints to standard output. Bytes that are not UTF-8, which names may hold, become U+FFFD.
void print_json(const Json& json);

}  // namespace edgewise::cli
