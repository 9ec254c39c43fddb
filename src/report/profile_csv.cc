#include <fmt/core.h>

#include <map>

#include "report/breakdown.h"
#include "report/profile_report.h"

namespace edgewise {
namespace {

constexpr std::string_view kColumns[] = {
    "row",   "plan",  "step",   "name",     "kernel", "op",      "runtime",    "precision",
    "nodes", "count", "min_ms", "p10_ms",   "p50_ms", "p90_ms",  "max_ms",     "mean_ms",
    "share", "macs",  "bytes",  "floor_ms", "bound",  "of_roof", "modelled_ms"};

/// Quoted as in RFC 4180. An apostrophe stops a spreadsheet from taking it for a formula.
std::string text_cell(std::string_view text) {
  const size_t formula = text.find_first_of("=+-@");
  const bool is_formula = formula < text.size() && formula == text.find_first_not_of(" \t\r\n");
  std::string cell = is_formula ? "\"'" : "\"";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c == '\0' ? ' ' : c);
  return cell + '"';
}

class Row {
 public:
  explicit Row(std::string_view kind) { cells_["row"] = kind; }

  Row& text(std::string_view column, std::string_view value) {
    cells_[column] = text_cell(value);
    return *this;
  }
  Row& integer(std::string_view column, int64_t value) {
    cells_[column] = std::to_string(value);
    return *this;
  }
  Row& number(std::string_view column, double value) {
    cells_[column] = fmt::format("{:.9g}", value);
    return *this;
  }
  Row& times(const Summary& ms) {
    integer("count", ms.count).number("min_ms", ms.min).number("p10_ms", ms.p10);
    number("p50_ms", ms.p50).number("p90_ms", ms.p90).number("max_ms", ms.max);
    return number("mean_ms", ms.mean);
  }

  std::string line() {
    std::string line;
    for (const std::string_view column : kColumns) line.append(cells_[column]).append(",");
    line.back() = '\n';
    return line;
  }

 private:
  std::map<std::string_view, std::string> cells_;
};

Row step_row(const StepSummary& step, const StepTimes& time) {
  std::string nodes;
  for (const std::string& node : step.nodes) nodes.append(nodes.empty() ? "" : " | ").append(node);
  Row row("step");
  row.text("name", name_of(kind_of(step))).text("kernel", step.kernel).text("op", step.op);
  row.text("runtime", step.runtime).text("precision", step.precision).text("nodes", nodes);
  row.times(time.ms).number("share", time.share);
  row.integer("macs", step.macs).integer("bytes", step.bytes);
  row.number("floor_ms", time.roof.floor_ms).text("bound", time.roof.bound);
  return row.number("of_roof", time.of_roof).number("modelled_ms", time.modelled_ms);
}

}  // namespace

std::string report_csv(const Profile& profile) {
  std::string csv;
  for (const std::string_view column : kColumns) csv.append(column).append(",");
  csv.back() = '\n';
  for (const LoadPhase& phase : profile.load) {
    csv += Row("load").text("name", phase.name).times(summarize({phase.ms})).line();
  }
  csv += Row("load_total").times(summarize({load_ms(profile)})).line();
  for (size_t plan = 0; plan < profile.plans.size(); ++plan) {
    const PlanProfile& runs = profile.plans[plan];
    const Breakdown times = break_down(profile, runs);
    const auto add = [&](Row& row) { csv += row.integer("plan", plan).line(); };
    for (size_t i = 0; i < times.steps.size(); ++i) {
      add(step_row(runs.plan.steps[i], times.steps[i]).integer("step", i));
    }
    for (size_t i = 0; i < times.kinds.size(); ++i) {
      const KindTimes& kind = times.kinds[i];
      add(Row("line").text("name", kTimeKindNames[i]).times(kind.ms).number("share", kind.share));
    }
    add(Row("total").times(times.total_ms).number("share", 1));
  }
  return csv;
}

}  // namespace edgewise
