#include "formats/data/text_file.h"

#include <algorithm>
#include <sstream>

#include "base/error.h"

namespace edgewise {
namespace {

/// A path converts between UTF-8 and UTF-16, and throws if its text is neither. Unlike iconv, it
/// needs no modules that a small system may lack.
std::string to_utf8(std::string_view file) {
  std::u16string units;
  if (file.size() % 2 == 0 && (file.starts_with("\xFF\xFE") || file.starts_with("\xFE\xFF"))) {
    const size_t high = file[0] == '\xFE' ? 0 : 1;
    for (; !file.empty(); file.remove_prefix(2)) {
      units += static_cast<char16_t>(static_cast<uint8_t>(file[high]) << 8 |
                                     static_cast<uint8_t>(file[1 - high]));
    }
  } else {
    units = std::filesystem::path(std::u8string(file.begin(), file.end())).u16string();
  }
  return std::filesystem::path(units.substr(units.starts_with(u'\uFEFF') ? 1 : 0)).string();
}

}  // namespace

std::string decode_text(std::string_view file) {
  std::string text;
  try {
    text = to_utf8(file);
  } catch (const std::runtime_error&) {
    fail<InputError>(
        "it is not text in UTF-8, or in UTF-16 with a byte-order mark; save it as UTF-8");
  }
  require<InputError>(
      text.find('\0') == std::string::npos,
      "it is not a text file, or is UTF-16 without a byte-order mark; save it as UTF-8");
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.compare(i, 2, "\r\n") != 0) plain += text[i] == '\r' ? '\n' : text[i];
  }
  return plain;
}

std::vector<std::string> decode_lines(std::string_view file) {
  std::istringstream text(decode_text(file));
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);) lines.emplace_back(trimmed(line));
  return lines;
}

std::string_view trimmed(std::string_view text, std::string_view space) {
  text.remove_prefix(std::min(text.find_first_not_of(space), text.size()));
  return text.substr(0, text.find_last_not_of(space) + 1);
}

std::vector<std::string> split_cells(std::string_view line, std::string_view separator) {
  // Web pages put these into pasted text.
  constexpr std::string_view kNoBreakSpace = "\u00A0";
  std::vector<std::string> cells(1);
  for (bool quoted = false; !line.empty();) {
    size_t length = 1;
    if (quoted && line.starts_with("\"\"")) {
      cells.back() += '"';
      length = 2;
    } else if (line.starts_with(kNoBreakSpace)) {
      cells.back() += ' ';
      length = kNoBreakSpace.size();
    } else if (line[0] == '"' && (quoted || trimmed(cells.back(), " ").empty())) {
      quoted = !quoted;
    } else if (!quoted && line.starts_with(separator)) {
      cells.emplace_back();
      length = separator.size();
    } else {
      cells.back() += line[0];
    }
    line.remove_prefix(length);
  }
  for (std::string& cell : cells) cell = std::string(trimmed(cell, " "));
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

}  // namespace edgewise
