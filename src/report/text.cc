#include "report/text.h"

#include "formats/timings/json.h"

namespace edgewise {
namespace {

/// C0 and C1, line separators, and the marks that change the direction of writing. UTF-8 sorts as
/// its code points do, so each range is given by its first and last character.
constexpr std::pair<std::string_view, std::string_view> kControls[] = {{"", "\x1F"},
                                                                       {"\x7F", "\u009F"},
                                                                       {"\u200E", "\u200F"},
                                                                       {"\u2028", "\u202E"},
                                                                       {"\u2066", "\u2069"}};

/// Requires valid UTF-8.
std::vector<std::string> characters_of(std::string_view text) {
  std::vector<std::string> characters;
  for (const char byte : text) {
    if ((byte & 0xC0) != 0x80) characters.emplace_back();
    characters.back() += byte;
  }
  return characters;
}

}  // namespace

std::string without_controls(std::string_view text) {
  const std::string valid = Json::parse(dump(text));  // dump() replaces what is not UTF-8.
  std::string result;
  for (const std::string& c : characters_of(valid)) {
    const auto holds_it = [&](const auto& range) { return range.first <= c && c <= range.second; };
    result += std::ranges::any_of(kControls, holds_it) ? " " : c;
  }
  return result;
}

size_t display_width(std::string_view text) {
  // No text has more columns than bytes, so fmt pads it by the difference.
  const size_t padding = fmt::formatted_size("{:{}}", text, text.size()) - text.size();
  return text.size() - padding;
}

std::string shortened(std::string_view text, size_t width) {
  if (display_width(text) <= width) return std::string(text);
  // Keeps more of the end than of the start: exporters' names differ in their last parts.
  const std::vector<std::string> characters = characters_of(text);
  const size_t kept = width - 2;
  std::string head, tail;
  for (auto c = characters.begin(); display_width(head + *c) <= kept / 3; ++c) head += *c;
  for (auto c = characters.rbegin(); display_width(head + *c) + display_width(tail) <= kept; ++c)
    tail.insert(0, *c);
  return head + ".." + tail;
}

std::string labelled(std::string_view label, std::string_view text) {
  constexpr size_t kIndent = 9;
  const std::string words = without_controls(text);
  std::string lines, line = fmt::format("{:{}}", label, kIndent - 1);
  for (size_t start = 0, end = 0; start < words.size(); start = end + 1) {
    end = std::min(words.find(' ', start), words.size());
    const std::string word = shortened(words.substr(start, end - start), kTerminalWidth - kIndent);
    if (display_width(line) + 1 + display_width(word) > kTerminalWidth) {
      lines += std::exchange(line, std::string(kIndent - 1, ' ')) + '\n';
    }
    line += ' ' + word;
  }
  return lines + line + '\n';
}

std::string escaped_html(std::string_view text) {
  std::string html;
  for (const char c : without_controls(text)) {
    const bool is_markup = std::string_view("<>&\"'{").find(c) != std::string_view::npos;
    html += is_markup ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  return html;
}

std::string filled_page(std::string_view page,
                        std::initializer_list<std::pair<std::string_view, std::string>> gaps) {
  std::string filled(page);
  for (const auto& [name, html] : gaps) {
    const std::string mark = fmt::format("{{{{{}}}}}", name);
    filled.replace(filled.find(mark), mark.size(), html);
  }
  return filled;
}

std::string page_figure(std::string_view title, std::string_view value, std::string_view detail) {
  return fmt::format(
      R"(<div><span class="note">{}</span><b>{}</b><span class="note">{}</span></div>)", title,
      value, detail);
}

std::string format_ms(double ms, double scale) {
  return fixed(ms, scale < 0.01 ? 5 : scale < 0.5 ? 4 : scale < 100 ? 3 : scale < 1000 ? 2 : 1);
}

}  // namespace edgewise
