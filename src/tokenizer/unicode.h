// UTF-8 text, and patterns in it.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace edgewise::tokenizer {

inline constexpr std::string_view kReplacement = "\xef\xbf\xbd";

/// How many bytes at the start of `text` are UTF-8.
size_t valid_length(std::string_view text);
/// With kReplacement for each longest part that could have begun a character.
std::string repaired(std::string_view bytes);

// These require UTF-8 that is not empty.
std::string_view first_character(std::string_view text);
std::string_view last_character(std::string_view text);

std::string encoded(char32_t code_point);
/// `form` is NFC, NFD, NFKC or NFKD.
std::string normalized(std::string_view text, std::string_view form);

/// A part of a text that a pattern matches, or that lies between its matches.
struct Span {
  size_t first;
  size_t end;
  bool matches;
};

class Pattern {
 public:
  /// In Oniguruma's syntax, as far as PCRE2 shares that. Throws an UnsupportedError otherwise.
  static Pattern regex(std::string_view source);
  /// In PCRE2's own syntax.
  static Pattern perl(std::string_view source);
  static Pattern literal(std::string_view text);

  /// They cover `text`, which must be UTF-8.
  std::vector<Span> spans(std::string_view text) const;
  /// Whether a match starts `text`.
  bool starts(std::string_view text) const;
  std::string replace(std::string_view text, std::string_view content) const;

 private:
  Pattern(std::string_view source, uint32_t options);

  std::shared_ptr<void> code_;
};

}  // namespace edgewise::tokenizer
