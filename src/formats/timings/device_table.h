// The table in a device's profile, however it was printed, pasted or saved again.
#pragma once

#include "formats/timings/device_profile.h"

namespace edgewise::device_table {

struct Row {
  size_t line = 0;
  std::vector<std::string> cells;

  /// These throw an Error that names the line.
  const std::string& text(size_t column) const;
  /// Finite, and not negative.
  double number(size_t column) const;
};

struct Table {
  /// In lower case.
  Row header;
  /// Without rules and empty rows. A header that comes again is a row.
  std::vector<Row> rows;
  std::string_view separator;

  /// Throws unless exactly one column has that title.
  size_t column(std::string_view title) const;
};

/// The table whose header has a column `title`, with cells between bars, tabs, semicolons or
/// commas. Lines above the header are passed over.
std::optional<Table> find_table(std::span<const std::string> lines, std::string_view title);

/// Milliseconds in a unit such as "us", in lower case.
std::optional<double> milliseconds_in(std::string_view unit);

/// "conv" for Qualcomm's "conv:OpId_25 (cycles)".
std::string operator_name(std::string_view event);

/// Qualcomm's name for the cycles of a whole graph.
inline constexpr std::string_view kGraphCycles = "accelerator (execute) time (cycles)";

// The two formats, each with a column that only it has.
inline constexpr std::string_view kQnnColumn = "event identifier";
inline constexpr std::string_view kInspectorColumn = "event_name";
DeviceProfile read_qnn(const Table& table);
DeviceProfile read_inspector(const Table& table);

}  // namespace edgewise::device_table
