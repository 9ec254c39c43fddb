#include "chat/text.h"

#include <fmt/core.h>
#include <utf8proc.h>

#include <utility>

#include "tokenizer/unicode.h"

namespace edgewise::chat {
namespace {

/// Of the first character, and its bytes. It is negative, with one byte, if that is not UTF-8.
std::pair<int32_t, size_t> code_point(std::string_view text) {
  int32_t code = -1;
  const auto bytes =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  return bytes > 0 ? std::pair(code, static_cast<size_t>(bytes)) : std::pair(-1, size_t{1});
}

bool is_space(std::string_view character) {
  const int32_t code = code_point(character).first;
  const utf8proc_property_t* property = utf8proc_get_property(code);
  return property->category == UTF8PROC_CATEGORY_ZS ||
         property->bidi_class == UTF8PROC_BIDI_CLASS_WS ||
         property->bidi_class == UTF8PROC_BIDI_CLASS_B ||
         property->bidi_class == UTF8PROC_BIDI_CLASS_S;
}

/// `change` gives what a code point becomes.
template <typename Change>
std::string changed(std::string_view text, const Change& change) {
  std::string result;
  while (!text.empty()) {
    const auto [code, bytes] = code_point(text);
    result += code < 0 ? std::string(1, text[0]) : change(code);
    text.remove_prefix(bytes);
  }
  return result;
}

/// The escape of `code` that is a letter, if that is among `letters`.
std::optional<std::string> short_escape(int32_t code, std::string_view letters) {
  constexpr std::string_view kCodes = "\\\n\r\t\b\f\"'", kLetters = "\\nrtbf\"'";
  const size_t at = code < 0x80 ? kCodes.find(static_cast<char>(code)) : std::string_view::npos;
  if (at == std::string_view::npos || letters.find(kLetters[at]) == std::string_view::npos)
    return std::nullopt;
  return std::string{'\\', kLetters[at]};
}

}  // namespace

std::vector<std::string_view> characters_of(std::string_view text) {
  std::vector<std::string_view> characters;
  while (!text.empty()) {
    size_t end = code_point(text).second;
    while (end < text.size() && code_point(text.substr(end)).first < 0) ++end;
    characters.push_back(text.substr(0, end));
    text.remove_prefix(end);
  }
  return characters;
}

std::string in_case(std::string_view text, bool upper) {
  return changed(text, [&](int32_t code) {
    return tokenizer::encoded(upper ? utf8proc_toupper(code) : utf8proc_tolower(code));
  });
}

std::string_view stripped(std::string_view text, Ends ends,
                          std::optional<std::string_view> characters) {
  const auto goes = [&](std::string_view each) {
    return characters ? characters->find(each) != std::string_view::npos : is_space(each);
  };
  const std::vector<std::string_view> all = characters_of(text);
  size_t first = 0, end = all.size();
  while (ends != Ends::kRight && first < end && goes(all[first]))
    text.remove_prefix(all[first++].size());
  while (ends != Ends::kLeft && first < end && goes(all[end - 1]))
    text.remove_suffix(all[--end].size());
  return text;
}

std::vector<std::string> split(std::string_view text, std::string_view separator, int64_t most) {
  std::vector<std::string> parts;
  if (separator.empty()) {
    bool is_within = false;
    for (const std::string_view each : characters_of(text)) {
      const bool is_last = most >= 0 && std::ssize(parts) > most;
      const bool was_within = std::exchange(is_within, is_last || !is_space(each));
      if (is_within) (was_within ? parts.back() : parts.emplace_back()) += each;
    }
    return parts;
  }
  for (size_t at = text.find(separator); at != std::string_view::npos && std::ssize(parts) != most;
       at = text.find(separator)) {
    parts.emplace_back(text.substr(0, at));
    text.remove_prefix(at + separator.size());
  }
  parts.emplace_back(text);
  return parts;
}

std::string json_string(std::string_view text, bool is_ascii) {
  const auto escaped = [&](int32_t code) {
    if (const auto escape = short_escape(code, "\\nrtbf\"")) return *escape;
    if (code >= ' ' && (code < 0x7f || !is_ascii)) return tokenizer::encoded(code);
    if (code <= 0xffff) return fmt::format("\\u{:04x}", code);
    return fmt::format("\\u{:04x}\\u{:04x}", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff));
  };
  return '"' + changed(text, escaped) + '"';
}

std::string python_string(std::string_view text) {
  const auto has = [&](char mark) { return text.find(mark) != std::string_view::npos; };
  const char quote = has('\'') && !has('"') ? '"' : '\'';
  const auto escaped = [&](int32_t code) {
    if (const auto escape = short_escape(code, std::string("\\nrt") + quote)) return *escape;
    // The separators and the controls come last.
    const utf8proc_category_t category = utf8proc_category(code);
    if (code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS))
      return tokenizer::encoded(code);
    if (code <= 0xff) return fmt::format("\\x{:02x}", code);
    return code <= 0xffff ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
  };
  return quote + changed(text, escaped) + quote;
}

}  // namespace edgewise::chat
