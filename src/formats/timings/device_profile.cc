// Finds the table in a file, and hands it to the reader of its format.
#include "formats/timings/device_profile.h"

#include <algorithm>
#include <charconv>
#include <fstream>

#include "base/error.h"
#include "base/file.h"
#include "formats/data/text_file.h"
#include "formats/timings/device_table.h"

namespace edgewise {
namespace device_table {
namespace {

constexpr std::string_view kSeparators[] = {"│", "|", "\t", ";", ","};

/// Whether it is a rule, an empty row or, around a printed table, some other output.
bool is_filler(std::string_view line, std::string_view separator) {
  if (line.starts_with('#')) return true;
  const bool is_boxed = separator == "│" || separator == "|";
  if (is_boxed && line.find(separator) == std::string_view::npos) return true;
  return std::ranges::none_of(line,
                              [](unsigned char c) { return c < 128 && std::isalnum(c) != 0; });
}

}  // namespace

const std::string& Row::text(size_t column) const {
  require(column < cells.size(), "line {}: the row is cut short", line);
  return cells[column];
}

double Row::number(size_t column) const {
  const std::string& cell = text(column);
  constexpr double kLargest = 0x1p64;
  double value = 0;
  const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), value);
  require(
      error == std::errc() && end == cell.data() + cell.size() && value >= 0 && value <= kLargest,
      "line {}: '{}' is no time or count; write it as the tool did, with no separator between "
      "thousands and no decimal comma",
      line, cell);
  return value;
}

size_t Table::column(std::string_view title) const {
  const auto count = std::ranges::count(header.cells, title);
  require(count > 0, "line {}: the header has no column '{}'", header.line, title);
  require(count == 1, "line {}: two columns are named '{}'", header.line, title);
  return std::ranges::find(header.cells, title) - header.cells.begin();
}

std::optional<Table> find_table(std::span<const std::string> lines, std::string_view title) {
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::string line = lower_case(lines[i]);
    if (line.find(title.substr(0, title.find(' '))) == std::string::npos) continue;
    for (const std::string_view separator : kSeparators) {
      Table table{.header = {i + 1, split_cells(line, separator)}, .separator = separator};
      if (table.header.cells.size() < 2 || std::ranges::count(table.header.cells, title) == 0)
        continue;
      for (size_t j = i + 1; j < lines.size(); ++j) {
        if (is_filler(lines[j], separator)) continue;
        table.rows.push_back({j + 1, split_cells(lines[j], separator)});
      }
      return table;
    }
  }
  return std::nullopt;
}

std::optional<double> milliseconds_in(std::string_view unit) {
  if (unit == "ns") return 1e-6;
  if (unit == "us") return 1e-3;
  if (unit == "ms") return 1;
  if (unit == "s") return 1e3;
  return std::nullopt;
}

std::string operator_name(std::string_view event) {
  if (lower_case(event).ends_with(" (cycles)")) event = event.substr(0, event.rfind(' '));
  const size_t id = lower_case(event).rfind("opid_");
  return std::string(id == std::string::npos || id < 2 ? event : event.substr(0, id - 1));
}

}  // namespace device_table

using namespace device_table;

bool is_device_profile(const std::filesystem::path& path) {
  constexpr size_t kHeadBytes = 1 << 16;
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  const std::string extension = lower_case(path.extension().string());
  const bool is_named_so = extension == ".csv" || extension == ".tsv" || extension == ".txt";
  try {
    const Bytes file = map_file(path);
    std::string_view text = file.text().substr(0, kHeadBytes);
    // Only a cut after two bytes of ASCII is sure to split no character, in UTF-8 and in UTF-16.
    while (text.size() >= 2 && ((text.end()[-2] | text.back()) & 0x80) != 0) text.remove_suffix(2);
    const std::vector<std::string> head = decode_lines(text);
    const auto first = std::ranges::find_if_not(head, &std::string::empty);
    if (first != head.end() && first->starts_with('{')) return false;
    return is_named_so || find_table(head, kQnnColumn) || find_table(head, kInspectorColumn);
  } catch (const Error&) {
    return is_named_so;
  }
}

bool is_profile(const std::filesystem::path& path) {
  std::error_code ignored;
  if (is_directory(path, ignored) || path.extension() == ".json") return true;
  return is_device_profile(path) ||
         (is_regular_file(path, ignored) && std::ifstream(path).peek() == '{');
}

DeviceProfile parse_device_profile(std::string_view file) {
  const std::vector<std::string> lines = decode_lines(file);
  const std::optional<Table> qnn = find_table(lines, kQnnColumn);
  const std::optional<Table> inspector = qnn ? std::nullopt : find_table(lines, kInspectorColumn);
  require(
      qnn || inspector,
      "it is no profile: it has neither the column 'Event Identifier' of the QNN provider's CSV "
      "nor the column 'event_name' of ExecuTorch's inspector, and it is not JSON");
  DeviceProfile profile = qnn ? read_qnn(*qnn) : read_inspector(*inspector);
  std::vector<std::string>& warnings = profile.warnings;
  if (profile.samples == 1) {
    warnings.emplace(warnings.begin(),
                     "there is one sample, so noise and a cold first run cannot be told from the "
                     "model's speed; profile 20 inferences or more");
  }
  if (profile.emulated) {
    warnings.emplace(
        warnings.begin(),
        "no HVX thread was used, so this looks like Qualcomm's emulator, whose figures say "
        "nothing about a chip");
  }
  return profile;
}

DeviceProfile read_device_profile(const std::filesystem::path& path) {
  return in_context<InputError>(path.string(),
                                [&] { return parse_device_profile(read_file(path).text()); });
}

}  // namespace edgewise
