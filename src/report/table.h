#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "report/text.h"

namespace edgewise {

enum class Align : uint8_t { kLeft, kRight };

struct Column {
  std::string title;
  Align align = Align::kLeft;
};

/// Text in aligned columns, for a terminal.
class Table {
 public:
  explicit Table(std::vector<Column> columns);

  /// One UTF-8 cell for each column. Control characters become spaces.
  void add_row(std::vector<std::string> cells);

  /// The titles, then a line for each row. To fit `width`, the widest left-aligned columns lose
  /// the middle of their longest cells. Right-aligned ones hold numbers, and are never cut.
  std::string text(size_t width = kTerminalWidth) const;

 private:
  std::vector<size_t> column_widths(size_t width) const;

  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace edgewise
