#pragma once

#include "report/text.h"

namespace edgewise {

/// Text is aligned to the left and may be shortened. Numbers are aligned to the right, and whole.
enum Align : uint8_t { kLeft, kRight };

/// A cell names its column, so that a title stands beside the value that it describes.
struct TableCell {
  TableCell(std::string_view title, std::string_view text, Align align = kLeft)
      : title(title), text(without_controls(text)), align(align) {}

  std::string title;
  std::string text;
  Align align;
  /// Markup that a page shows instead of the text.
  std::string html;
};

using TableRow = std::vector<TableCell>;

/// Has its columns in the order in which they were first named. Without rows, it prints nothing.
class Table {
 public:
  /// Adds one row, of `cells` and `more`. Columns that they do not name stay blank.
  void add(TableRow cells, const TableRow& more = {});

  /// The titles, then a line for each row. To fit `width`, the widest columns of text lose the
  /// middle of their longest cells.
  std::string text(size_t width = kTerminalWidth) const;
  std::string html() const;

 private:
  std::vector<size_t> column_widths(size_t width) const;

  /// The titles come first. All rows have the same length.
  std::vector<TableRow> rows_;
};

}  // namespace edgewise
