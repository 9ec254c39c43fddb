#include "report/table.h"

#include <algorithm>
#include <numeric>

namespace edgewise {
namespace {

constexpr std::string_view kGap = "  ";
constexpr size_t kNarrowest = 8;

}  // namespace

void Table::add(TableRow cells, const TableRow& more) {
  cells.insert(cells.end(), more.begin(), more.end());
  if (rows_.empty()) rows_.emplace_back();
  rows_.emplace_back(rows_[0].size(), TableCell("", ""));
  for (TableCell& cell : cells) {
    const size_t column =
        std::ranges::find(rows_[0], cell.title, &TableCell::title) - rows_[0].begin();
    if (column == rows_[0].size()) {
      for (TableRow& row : rows_) row.emplace_back("", "");
      rows_[0].back() = {cell.title, cell.title, cell.align};
    }
    rows_.back()[column] = std::move(cell);
  }
}

std::vector<size_t> Table::column_widths(size_t width) const {
  std::vector<size_t> widths(rows_[0].size());
  for (const TableRow& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], display_width(row[i].text));
  }
  const size_t gaps = kGap.size() * (widths.size() - 1);
  for (size_t total = std::accumulate(widths.begin(), widths.end(), gaps); total > width; --total) {
    size_t* widest = nullptr;
    for (size_t i = 0; i < widths.size(); ++i) {
      const bool can_shrink = rows_[0][i].align == kLeft && widths[i] > kNarrowest;
      if (can_shrink && (widest == nullptr || widths[i] >= *widest)) widest = &widths[i];
    }
    if (widest == nullptr) break;
    --*widest;
  }
  return widths;
}

std::string Table::text(size_t width) const {
  if (rows_.empty()) return "";
  const std::vector<size_t> widths = column_widths(width);
  std::string text;
  for (const TableRow& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) {
      const char* form = row[i].align == kLeft ? "{:<{}}{}" : "{:>{}}{}";
      text += fmt::format(fmt::runtime(form), shortened(row[i].text, widths[i]), widths[i], kGap);
    }
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

std::string Table::html() const {
  std::string html = "<table>\n";
  for (const TableRow& row : rows_) {
    html += "<tr>";
    for (const TableCell& cell : row) {
      html += fmt::format("<{0}{1}>{2}</{0}>", &row == rows_.data() ? "th" : "td",
                          cell.align == kLeft ? " class=\"text\"" : "",
                          cell.html.empty() ? escaped_html(cell.text) : cell.html);
    }
    html += "</tr>\n";
  }
  return html + "</table>";
}

}  // namespace edgewise
