// Python's ways with strings, for UTF-8. Any other byte stays with the character before it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace edgewise::chat {

std::vector<std::string_view> characters_of(std::string_view text);
std::string in_case(std::string_view text, bool upper);

enum class Ends : uint8_t { kLeft, kRight, kBoth };
/// Without `characters`, it strips white space.
std::string_view stripped(std::string_view text, Ends ends,
                          std::optional<std::string_view> characters = {});

/// At no more than `most` places, unless that is negative. An empty `separator` is any white space.
std::vector<std::string> split(std::string_view text, std::string_view separator,
                               int64_t most = -1);

// With their quotes.
std::string json_string(std::string_view text, bool is_ascii);
std::string python_string(std::string_view text);

}  // namespace edgewise::chat
