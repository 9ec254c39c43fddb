#include "report/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <span>
#include <vector>

namespace edgewise {
namespace {

struct Range {
  char32_t first;
  char32_t last;
};

/// C0 and C1, line separators, and the marks that change the direction of writing.
constexpr Range kControls[] = {
    {0, 0x1F}, {0x7F, 0x9F}, {0x200E, 0x200F}, {0x2028, 0x202E}, {0x2066, 0x2069}};
constexpr Range kCombining[] = {{0x300, 0x36F},   {0x1AB0, 0x1AFF}, {0x1DC0, 0x1DFF},
                                {0x200B, 0x200D}, {0x20D0, 0x20FF}, {0xFE00, 0xFE0E}};
/// Whole blocks of East Asian scripts and emoji. To count too much only leaves a line short.
constexpr Range kWide[] = {
    {0x1100, 0x115F}, {0x231A, 0x232A}, {0x23E9, 0x23F3},   {0x25FD, 0x27BF},  {0x2B1B, 0x2B55},
    {0x2E80, 0xA4CF}, {0xA960, 0xA97F}, {0xAC00, 0xD7A3},   {0xF900, 0xFAFF},  {0xFE10, 0xFE6F},
    {0xFF00, 0xFF60}, {0xFFE0, 0xFFE6}, {0x16FE0, 0x1B2FF}, {0x1F000, 0x3FFFD}};

struct Character {
  std::string_view bytes;
  char32_t code = 0;

  bool is_in(std::span<const Range> ranges) const {
    return std::ranges::any_of(ranges, [&](Range r) { return r.first <= code && code <= r.last; });
  }
  size_t width() const { return is_in(kCombining) ? 0 : is_in(kWide) ? 2 : 1; }
};

/// Each byte that is not part of a valid sequence becomes U+FFFD.
std::vector<Character> characters_of(std::string_view text) {
  constexpr char32_t kLeastOfLength[] = {0, 0, 0x80, 0x800, 0x10000};
  std::vector<Character> characters;
  while (!text.empty()) {
    const auto lead = static_cast<unsigned char>(text[0]);
    const size_t ones = std::countl_one(lead);
    const size_t length = std::max<size_t>(ones, 1);
    bool valid = ones != 1 && length <= std::min<size_t>(text.size(), 4);
    char32_t code = lead & (0xFF >> ones);
    for (size_t i = 1; valid && i < length; ++i) {
      valid = (text[i] & 0xC0) == 0x80;
      code = code << 6 | (text[i] & 0x3F);
    }
    valid = valid && code >= kLeastOfLength[length] && code <= 0x10FFFF && code >> 11 != 0x1B;
    characters.push_back(valid ? Character{text.substr(0, length), code}
                               : Character{"\xEF\xBF\xBD", 0xFFFD});
    text.remove_prefix(valid ? length : 1);
  }
  return characters;
}

}  // namespace

std::string without_controls(std::string_view text) {
  std::string result;
  for (const Character& c : characters_of(text)) result += c.is_in(kControls) ? " " : c.bytes;
  return result;
}

size_t display_width(std::string_view text) {
  size_t width = 0;
  for (const Character& c : characters_of(text)) width += c.width();
  return width;
}

std::string shortened(std::string_view text, size_t width) {
  if (display_width(text) <= width) return std::string(text);
  // Keeps more of the end than of the start: exporters' names differ in their last parts.
  const std::vector<Character> characters = characters_of(text);
  const size_t kept = width - 2;
  size_t used = 0;
  std::string head, tail;
  for (auto c = characters.begin(); used + c->width() <= kept / 3; used += c++->width()) {
    head += c->bytes;
  }
  for (auto c = characters.rbegin(); used + c->width() <= kept; used += c++->width()) {
    tail.insert(0, c->bytes);
  }
  return head + ".." + tail;
}

std::string labelled(std::string_view label, std::string_view text) {
  constexpr size_t kIndent = 9;
  constexpr size_t kRoom = kTerminalWidth - kIndent;
  const std::string words = without_controls(text);
  std::string lines = fmt::format("{:<{}}", label, kIndent);
  size_t used = 0;
  for (size_t start = 0, end = 0; start < words.size(); start = end + 1) {
    end = std::min(words.find(' ', start), words.size());
    const std::string word = shortened(std::string_view(words).substr(start, end - start), kRoom);
    if (start > 0 && ++used + display_width(word) > kRoom) {
      lines.append("\n").append(kIndent, ' ');
      used = 0;
    } else if (start > 0) {
      lines += ' ';
    }
    lines += word;
    used += display_width(word);
  }
  return lines + '\n';
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_ms(double ms, double scale) {
  const int decimals = scale < 0.01 ? 5 : scale < 0.5 ? 4 : scale < 100 ? 3 : scale < 1000 ? 2 : 1;
  return fmt::format("{:.{}f}", ms, decimals);
}

}  // namespace edgewise
