#include "tokenizer/unicode.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <utf8proc.h>

#include <array>

#include "base/error.h"

namespace edgewise::tokenizer {
namespace {

const uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.empty() ? "" : text.data());
}

bool continues(char byte) { return (byte & 0xc0) == 0x80; }

std::string describe_pcre2_error(int code) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

/// PCRE2 takes U+180E for a space, and a mark for no part of a word.
std::string with_unicode_classes(std::string_view source) {
  std::string result;
  bool in_class = false;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source[i] != '\\' || i + 1 == source.size()) {
      require<UnsupportedError>(
          !in_class || (source[i] != '[' && !source.substr(i).starts_with("&&")),
          "the pattern '{}' has a class within a class", source);
      in_class = source[i] == '[' || (in_class && source[i] != ']');
      result += source[i];
      continue;
    }
    const char letter = source[++i];
    const std::string_view members = letter == 's' || letter == 'S' ? R"(\t-\r\x{85}\p{Z})"
                                     : letter == 'w' || letter == 'W'
                                         ? R"(\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc})"
                                         : "";
    const bool is_negated = letter < 'a';
    if (members.empty() || (in_class && is_negated)) {
      result += {'\\', letter};
    } else {
      result +=
          in_class ? std::string(members) : fmt::format("[{}{}]", is_negated ? "^" : "", members);
    }
  }
  return result;
}

/// Oniguruma takes x{1,3}+ for (x{1,3})+, where PCRE2 would take x{1,3} and never give any back.
std::string with_repeated_intervals(std::string_view source) {
  // A property or a code, an escape, a class, or else a character.
  static const Pattern atoms =
      Pattern::perl(R"((?s)\\[pPx]\{.*?\}|\\.|\[(?:\\.|[^\]])*\]|\{\d+(?:,\d*)?\}\+|.)");
  std::string result;
  std::vector<size_t> groups;
  size_t atom = 0;
  for (const Span& span : atoms.spans(source)) {
    const std::string_view part = source.substr(span.first, span.end - span.first);
    if (part.starts_with('{') && part.ends_with('+')) {
      result.insert(atom, "(?:").append(part.substr(0, part.size() - 1)).append(")+");
      continue;
    }
    atom = result.size();
    if (part == "(") groups.push_back(atom);
    if (part == ")" && !groups.empty()) atom = groups.back(), groups.pop_back();
    result += part;
  }
  return result;
}

}  // namespace

size_t valid_length(std::string_view text) {
  size_t length = 0;
  for (int32_t code_point = 0; length < text.size();) {
    const auto size =
        utf8proc_iterate(bytes_of(text) + length, std::ssize(text.substr(length)), &code_point);
    if (size < 0) break;
    length += size;
  }
  return length;
}

std::string repaired(std::string_view bytes) {
  std::string text;
  for (;;) {
    const size_t valid = valid_length(bytes);
    text += bytes.substr(0, valid);
    bytes.remove_prefix(valid);
    if (bytes.empty()) return text;
    const auto could_begin = [&](size_t length) {
      return continues(bytes[length - 1]) &&
             valid_length(std::string(bytes.substr(0, length)) + "\x80\x80") > length;
    };
    size_t length = 1;
    while (length < std::min<size_t>(bytes.size(), 3) && could_begin(length + 1)) ++length;
    text += kReplacement;
    bytes.remove_prefix(length);
  }
}

std::string_view first_character(std::string_view text) {
  size_t end = 1;
  while (end < text.size() && continues(text[end])) ++end;
  return text.substr(0, end);
}

std::string_view last_character(std::string_view text) {
  size_t first = text.size() - 1;
  while (first > 0 && continues(text[first])) --first;
  return text.substr(first);
}

std::string encoded(char32_t code_point) {
  std::array<uint8_t, 4> bytes{};
  return {bytes.begin(),
          bytes.begin() + utf8proc_encode_char(static_cast<int32_t>(code_point), bytes.data())};
}

std::string normalized(std::string_view text, std::string_view form) {
  const int options = UTF8PROC_STABLE |
                      (form.ends_with('C') ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
                      (form.starts_with("NFK") ? UTF8PROC_COMPAT : 0);
  uint8_t* result = nullptr;
  const auto size = utf8proc_map(bytes_of(text), std::ssize(text), &result,
                                 static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<uint8_t, void (*)(void*)> owner(result, std::free);
  if (size < 0) fail<SystemError>("cannot normalize the text: {}", utf8proc_errmsg(size));
  return {result, result + size};
}

Pattern Pattern::regex(std::string_view source) {
  return {with_repeated_intervals(with_unicode_classes(source)),
          PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C};
}

Pattern Pattern::perl(std::string_view source) { return {source, 0}; }

Pattern Pattern::literal(std::string_view text) { return {text, PCRE2_LITERAL}; }

Pattern::Pattern(std::string_view source, uint32_t options) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code =
      pcre2_compile(bytes_of(source), source.size(), options | PCRE2_UTF, &error, &offset, nullptr);
  if (code == nullptr)
    fail<UnsupportedError>("the pattern '{}' is not supported: {}", source,
                           describe_pcre2_error(error));
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
}

std::vector<Span> Pattern::spans(std::string_view text) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  if (match == nullptr) throw std::bad_alloc();
  std::vector<Span> spans;
  size_t at = 0;
  for (uint32_t options = PCRE2_NO_UTF_CHECK; at < text.size(); options |= PCRE2_NOTEMPTY_ATSTART) {
    const int result = pcre2_match(static_cast<pcre2_code*>(code_.get()), bytes_of(text),
                                   text.size(), at, options, match.get(), nullptr);
    if (result == PCRE2_ERROR_NOMATCH) break;
    if (result < 0)
      fail<UnsupportedError>("cannot split the text: {}", describe_pcre2_error(result));
    const PCRE2_SIZE* found = pcre2_get_ovector_pointer(match.get());
    if (found[0] > at) spans.push_back({at, found[0], false});
    spans.push_back({found[0], found[1], true});
    at = found[1];
  }
  if (at < text.size()) spans.push_back({at, text.size(), false});
  return spans;
}

bool Pattern::starts(std::string_view text) const {
  return !text.empty() && spans(text)[0].matches;
}

std::string Pattern::replace(std::string_view text, std::string_view content) const {
  std::string result;
  for (const auto& [first, end, matches] : spans(text))
    result += matches ? content : text.substr(first, end - first);
  return result;
}

}  // namespace edgewise::tokenizer
