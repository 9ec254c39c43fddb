#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace edgewise::chat {

struct Token {
  /// A tag starts with the symbol "{{" or "{%", and ends with "}}" or "%}".
  enum Kind : uint8_t { kText, kSymbol, kName, kString, kNumber, kEnd };

  Kind kind;
  std::string text;
  int line;
};

/// Cuts up Jinja, with its options trim_blocks and lstrip_blocks. The last token is a kEnd.
std::vector<Token> tokenize(std::string_view source);

}  // namespace edgewise::chat
