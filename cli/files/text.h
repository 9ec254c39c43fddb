#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace edgewise::cli {

inline constexpr std::string_view kSpace = " \t";

inline std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

inline std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
  return text;
}

}  // namespace edgewise::cli
