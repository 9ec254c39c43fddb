// The unit in the header of ExecuTorch's table holds only for the rows that the host timed. A
// delegate's rows are as it gave them, and Qualcomm's end their names with their unit. A header in
// "cycles" asks for no conversion at all, so the host's rows are then in its ticks.
#include <algorithm>

#include "base/error.h"
#include "formats/data/text_file.h"
#include "formats/timings/device_table.h"

namespace edgewise::device_table {
namespace {

/// "ms" for "p50 (ms)".
std::string_view unit_after(std::string_view name) {
  const size_t open = name.rfind('(');
  if (open == std::string_view::npos || !name.ends_with(')')) return {};
  return name.substr(open + 1, name.size() - open - 2);
}

std::string unit_of(const Table& table) {
  const auto median = std::ranges::find_if(
      table.header.cells, [](const std::string& title) { return title.starts_with("p50"); });
  const std::string_view unit = median == table.header.cells.end() ? "" : unit_after(*median);
  require(unit == "cycles" || milliseconds_in(unit),
          "line {}: the header has no column such as 'p50 (ms)'; print the table with its units",
          table.header.line);
  return std::string(unit);
}

bool is_flag(const Row& row, size_t column) {
  const std::string cell = column < row.cells.size() ? lower_case(row.cells[column]) : "";
  return cell == "true" || cell == "false";
}

Spread scaled(const Spread& spread, double scale) {
  return {spread.p10 * scale, spread.p50 * scale, spread.p90 * scale};
}

class Reader {
 public:
  explicit Reader(const Table& table)
      : table_(table),
        unit_(unit_of(table)),
        name_(table.column(kInspectorColumn)),
        delegated_(table.column("is_delegated_op")) {}

  void read(Row row) {
    // The column of row numbers has no title, so a line of titles between tabs starts without it.
    if (table_.separator == "\t" && !is_flag(row, delegated_) && is_flag(row, delegated_ + 1)) {
      row.cells.erase(row.cells.begin());
    }
    const std::string& name = row.text(name_);
    require(lower_case(name) != kInspectorColumn,
            "line {}: a second table starts here; give each a file of its own", row.line);
    require(is_flag(row, delegated_), "line {}: is_delegated_op is '{}', and must be True or False",
            row.line, row.text(delegated_));
    const Spread spread{figure(row, "p10"), figure(row, "p50"), figure(row, "p90")};
    require(spread.p10 <= spread.p50 && spread.p50 <= spread.p90,
            "line {}: p10, p50 and p90 are not in order", row.line);
    varies_ |= spread.p10 != spread.p90;
    lower_case(row.text(delegated_)) == "true" ? add_delegated(name, spread)
                                               : add_hosted(row, name, spread);
  }

  DeviceProfile finish() && {
    if (!profile_.cycles) {
      for (const DeviceEvent& event : profile_.operators) {
        profile_.cycles = profile_.cycles + event.amount;
      }
    }
    require(profile_.wall_ms || profile_.cycles,
            "it holds no inference: there is no row Method::execute, and none in cycles");
    if (!varies_) profile_.samples = 1;
    std::vector<std::string>& warnings = profile_.warnings;
    if (!profile_.wall_ms) {
      warnings.emplace_back("there is no row Method::execute, so the table may be cut short");
    }
    if (unit_ == "cycles" && !profile_.timers.empty()) {
      warnings.emplace_back(
          "the header says cycles, but the rows that are not delegated are the host's time; they "
          "are read as nanoseconds, its tick on Android and Linux");
    }
    if (unknown_ > 0) {
      warnings.push_back(
          fmt::format("delegated rows that name no unit are left out ({} of them)", unknown_));
    }
    return std::move(profile_);
  }

 private:
  double figure(const Row& row, std::string_view title) const {
    return row.number(table_.column(fmt::format("{} ({})", title, unit_)));
  }

  void add_delegated(const std::string& name, const Spread& spread) {
    const std::string event = lower_case(name);
    const std::string_view unit = unit_after(event);
    if (event.starts_with(kGraphCycles)) {
      profile_.cycles = profile_.cycles + spread;
    } else if (unit == "cycles") {
      profile_.operators.push_back({operator_name(name), spread});
    } else if (const std::optional<double> scale = milliseconds_in(unit)) {
      profile_.timers.push_back({name.substr(0, name.rfind(" (")), scaled(spread, *scale)});
    } else if (unit != "count" && unit != "bytes") {
      ++unknown_;
    }
  }

  void add_hosted(const Row& row, const std::string& name, const Spread& spread) {
    const Spread ms = scaled(spread, *milliseconds_in(unit_ == "cycles" ? "ns" : unit_));
    const std::string event = lower_case(name);
    if (event == "method::execute") {
      require(!profile_.wall_ms,
              "line {}: a second method starts before this line; print one block of events",
              row.line);
      profile_.wall_ms = ms;
    }
    const bool loads = event == "method::init" || event.starts_with("program::");
    (loads ? profile_.loading : profile_.timers).push_back({name, ms});
  }

  const Table& table_;
  std::string unit_;
  size_t name_, delegated_;
  DeviceProfile profile_{.format = "executorch-inspector"};
  bool varies_ = false;
  size_t unknown_ = 0;
};

}  // namespace

DeviceProfile read_inspector(const Table& table) {
  Reader reader(table);
  for (const Row& row : table.rows) reader.read(row);
  return std::move(reader).finish();
}

}  // namespace edgewise::device_table
