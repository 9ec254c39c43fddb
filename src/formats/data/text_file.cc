#include "formats/data/text_file.h"

#include <algorithm>
#include <cstdint>

#include "base/error.h"

namespace edgewise {
namespace {

void append_utf8(std::string& text, uint32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int continuations = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(0xFF80 >> continuations | code >> (6 * continuations));
  for (int i = continuations; i-- > 0;) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

std::string utf16_to_utf8(std::string_view bytes, bool big_endian) {
  const auto next_unit = [&]() -> uint32_t {
    require(bytes.size() >= 2, "the file ends inside a UTF-16 character");
    const auto first = static_cast<uint8_t>(bytes[0]);
    const auto second = static_cast<uint8_t>(bytes[1]);
    bytes.remove_prefix(2);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  while (!bytes.empty()) {
    uint32_t code = next_unit();
    const bool surrogate = (code & 0xFC00) == 0xD800;
    if (surrogate) code = 0x10000 + ((code & 0x3FF) << 10 | (next_unit() & 0x3FF));
    append_utf8(text, code);
  }
  return text;
}

std::string to_utf8(std::string_view file) {
  if (file.starts_with("\xFF\xFE")) return utf16_to_utf8(file.substr(2), /*big_endian=*/false);
  if (file.starts_with("\xFE\xFF")) return utf16_to_utf8(file.substr(2), /*big_endian=*/true);
  return std::string(file.starts_with("\xEF\xBB\xBF") ? file.substr(3) : file);
}

}  // namespace

std::vector<std::string> decode_lines(std::string_view file) {
  const std::string text = to_utf8(file);
  require(text.find('\0') == std::string::npos, "it is not a text file; save it as UTF-8");
  std::vector<std::string> lines;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    lines.emplace_back(trimmed(line));
    rest.remove_prefix(line.size());
    if (rest.starts_with('\r')) rest.remove_prefix(1);
    if (rest.starts_with('\n')) rest.remove_prefix(1);
  }
  return lines;
}

std::string_view trimmed(std::string_view text, std::string_view space) {
  text.remove_prefix(std::min(text.find_first_not_of(space), text.size()));
  return text.substr(0, text.find_last_not_of(space) + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

}  // namespace edgewise
