#pragma once

#include <algorithm>

#include "base/error.h"

namespace edgewise {

/// Throws if JSON text, which may have comments, is nested more deeply than any of our formats.
/// Copying or printing such a value would overflow the stack. The parser's own callback could tell,
/// but with one it takes quadratic time over a list of objects.
inline void check_json_depth(std::string_view text) {
  constexpr int kMaxDepth = 16;
  const auto end_of = [&](std::string_view token, size_t from) {
    return std::min(text.find(token, from), text.size()) + token.size() - 1;
  };
  int depth = 0;
  for (size_t at = 0; at < text.size() && depth >= 0; ++at) {
    const std::string_view rest = text.substr(at);
    if (rest[0] == '"') {
      for (++at; at < text.size() && text[at] != '"';) at += text[at] == '\\' ? 2 : 1;
    } else if (rest.starts_with("//")) {
      at = end_of("\n", at);
    } else if (rest.starts_with("/*")) {
      at = end_of("*/", at + 2);
    } else if (rest[0] == '[' || rest[0] == '{') {
      require(++depth <= kMaxDepth, "it is nested too deeply");
    } else if (rest[0] == ']' || rest[0] == '}') {
      --depth;
    }
  }
}

}  // namespace edgewise
