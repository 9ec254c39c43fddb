// A text file with a label on each line, perhaps beside the name of a file.
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "evaluate/truth.h"
#include "formats/data/text_file.h"

namespace edgewise::evaluation {
namespace {

using Cells = std::vector<std::string>;

std::optional<double> number_in(std::string_view cell) {
  double value = 0;
  const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), value);
  return error == std::errc() && end == cell.data() + cell.size() ? std::optional(value)
                                                                  : std::nullopt;
}

/// Where spaces part the cells, a name may hold some too, but a number is a cell of its own.
Cells cells_in(std::string_view line) {
  for (const std::string_view separator : {"\t", ";", ","}) {
    Cells cells = split_cells(line, separator);
    if (cells.size() != 1 || line.ends_with(separator)) return cells;
  }
  Cells cells;
  for (const std::string& word : split_cells(line, " ")) {
    if (word.empty()) continue;
    if (cells.empty() || number_in(word) || number_in(cells.back())) {
      cells.push_back(word);
    } else {
      cells.back() += ' ' + word;
    }
  }
  return cells;
}

/// pandas leaves the title of its index empty.
bool is_heading(const Cells& cells) {
  return cells[0].empty() || std::ranges::none_of(cells, [](const std::string& cell) {
           return number_in(cell).has_value();
         });
}

bool is_title_of_labels(std::string_view cell) {
  const std::string title = lower_case(cell);
  return std::ranges::any_of(std::array{"label", "class", "target", "category"},
                             [&](const char* word) { return title.starts_with(word); });
}

int64_t label_in(const std::string& cell) {
  const std::optional<double> label = number_in(cell);
  require<InputError>(label && std::abs(*label) <= INT32_MAX && *label == std::round(*label),
                      "'{}' is no label; write the number of the class, such as 3", cell);
  return static_cast<int64_t>(*label);
}

}  // namespace

TruthTable parse_labels(std::string_view text) {
  TruthTable table;
  std::vector<TruthEntry>& entries = table.entries;
  Cells heading;
  bool is_label_first = false;
  for (size_t number = 0; const std::string& line : decode_lines(text)) {
    in_context(fmt::format("line {}", ++number), [&] {
      const Cells cells = cells_in(line);
      if (cells.empty() || line.starts_with("# ")) return;
      require<InputError>(cells.size() <= 2,
                          "it has {} columns; keep only the file's name and its label, and quote a "
                          "name that holds a separator",
                          cells.size());
      if (entries.empty()) {
        if (heading.empty() && is_heading(cells)) {
          heading = cells;
          return;
        }
        is_label_first = (number_in(cells[0]) && !number_in(cells.back())) ||
                         (heading.size() == 2 && is_title_of_labels(heading[0]) &&
                          !is_title_of_labels(heading[1]));
      }
      const bool is_named = cells.size() == 2 && !cells[0].empty();
      const int64_t label = label_in(is_label_first ? cells[0] : cells.back());
      require<InputError>(entries.empty() || is_named == !entries[0].file.empty(),
                          "name a file on every line, or on none");
      entries.push_back({number, is_named ? cells[is_label_first ? 1 : 0] : "", label});
    });
  }
  require<InputError>(!entries.empty(), "it holds no labels");
  return table;
}

}  // namespace edgewise::evaluation
