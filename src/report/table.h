#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace edgewise {

enum class Align : uint8_t { kLeft, kRight };

struct Column {
  std::string title;
  Align align = Align::kLeft;
};

/// Text in aligned columns, for a terminal.
class Table {
 public:
  static constexpr size_t kWidth = 100;

  explicit Table(std::vector<Column> columns);

  /// One UTF-8 cell for each column. Control characters become spaces.
  void add_row(std::vector<std::string> cells);

  /// The titles, then a line for each row. To fit `width`, the widest left-aligned columns lose
  /// the middle of their longest cells. Right-aligned ones hold numbers, and are never cut.
  std::string text(size_t width = kWidth) const;

 private:
  std::vector<size_t> column_widths(size_t width) const;

  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

/// `text` with a space for each control character, which could garble a terminal.
std::string without_controls(std::string text);

}  // namespace edgewise
