#include "report/table.h"

#include <algorithm>
#include <numeric>
#include <string_view>
#include <utility>

namespace edgewise {
namespace {

constexpr std::string_view kGap = "  ";
constexpr size_t kNarrowest = 8;

}  // namespace

Table::Table(std::vector<Column> columns) : columns_(std::move(columns)), rows_(1) {
  for (const Column& column : columns_) rows_.front().push_back(column.title);
}

void Table::add_row(std::vector<std::string> cells) {
  cells.resize(columns_.size());
  for (std::string& cell : cells) cell = without_controls(cell);
  rows_.push_back(std::move(cells));
}

std::vector<size_t> Table::column_widths(size_t width) const {
  std::vector<size_t> widths(columns_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], display_width(row[i]));
  }
  const size_t gaps = kGap.size() * (widths.size() - 1);
  for (size_t total = std::accumulate(widths.begin(), widths.end(), gaps); total > width; --total) {
    size_t* widest = nullptr;
    for (size_t i = 0; i < widths.size(); ++i) {
      const bool can_shrink = columns_[i].align == Align::kLeft && widths[i] > kNarrowest;
      if (can_shrink && (widest == nullptr || widths[i] >= *widest)) widest = &widths[i];
    }
    if (widest == nullptr) break;
    --*widest;
  }
  return widths;
}

std::string Table::text(size_t width) const {
  const std::vector<size_t> widths = column_widths(width);
  std::string text;
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = shortened(row[i], widths[i]);
      const std::string padding(widths[i] - display_width(cell), ' ');
      text += columns_[i].align == Align::kLeft ? cell + padding : padding + cell;
      text += kGap;
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace edgewise
