// A profile as JSON, as the CSV and the page that are made from that, and as a trace.
#include <fmt/ranges.h>

#include <cmath>

#include "formats/timings/profile_fields.h"
#include "report/breakdown.h"
#include "report/plan_text.h"

namespace edgewise {

EDGEWISE_JSON_FIELDS(Summary, count, min, p10, p50, p90, max, mean)
EDGEWISE_JSON_FIELDS(StepTimes, ms, share, memory_bytes, floor_ms, bound, of_roof, modelled_ms)
EDGEWISE_JSON_FIELDS(LineTimes, name, steps, ms, share)
EDGEWISE_JSON_FIELDS(CostModelError, modelled_ms, measured_ms, step_error)
EDGEWISE_JSON_FIELDS(Breakdown, total_ms, lines, cost_model, steps)

namespace {

/// The files of page/, joined by the build.
constexpr std::string_view kProfilePage =
#include "page.inc"
    ;

constexpr const char* kCsvColumns[] = {
    "row",   "plan",  "step",   "name",     "kernel", "op",      "runtime",    "precision",
    "nodes", "count", "min_ms", "p10_ms",   "p50_ms", "p90_ms",  "max_ms",     "mean_ms",
    "share", "macs",  "bytes",  "floor_ms", "bound",  "of_roof", "modelled_ms"};

constexpr size_t kMostTracedRuns = 100;

Json fields_of(const Json& object, std::initializer_list<const char*> names) {
  Json fields;
  for (const char* name : names) fields[name] = object.at(name);
  return fields;
}

Json plan_figures(const Profile& profile, const PlanProfile& runs) {
  const Json plan = runs.plan;
  Json json = fields_of(
      plan, {"inputs", "cpu", "macs", "weight_bytes", "arena_bytes", "peak_live_bytes", "buffers"});
  json["runs"] = runs.runs;
  json["sizes"] = runs.sizes;
  json.update(break_down(profile, runs));
  for (size_t i = 0; i < runs.plan.steps.size(); ++i) {
    Json step = {{"index", i}, {"line", line_of(runs.plan.steps[i])}};
    step.update(fields_of(plan["steps"][i], {"kernel", "op", "runtime", "precision", "nodes",
                                             "shape", "layout", "tiles", "macs", "bytes"}));
    json["steps"][i] = merged(step, json["steps"][i]);
  }
  return json;
}

/// Text is quoted as in RFC 4180. An apostrophe stops a spreadsheet from taking it for a formula.
std::string csv_cell(const Json& value) {
  if (value.is_null()) return "";
  if (value.is_number_float()) return fmt::format("{:.9g}", value.get<double>());
  if (value.is_number()) return value.dump();
  const std::string text =
      value.is_string() ? value.get<std::string>()
                        : fmt::to_string(fmt::join(value.get<std::vector<std::string>>(), " | "));
  const size_t formula = text.find_first_of("=+-@");
  const bool is_formula = formula < text.size() && formula == text.find_first_not_of(" \t\r\n");
  std::string cell = is_formula ? "\"'" : "\"";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c == '\0' ? ' ' : c);
  return cell + '"';
}

/// A line with those of `figures` that have a column. Their Summary "ms" fills several.
std::string csv_row(std::string row, const Json& figures) {
  Json cells = figures;
  for (const auto& [name, value] : figures["ms"].items())
    cells[name == "count" ? name : name + "_ms"] = value;
  for (const char* column : std::span(kCsvColumns).subspan(1)) row += ',' + csv_cell(cells[column]);
  return row + '\n';
}

/// Counts whole nanoseconds: viewers drop a slice that sticks out of its parent by a rounding.
struct Trace {
  Json events = Json::array();
  double now = 0;

  /// Adds a slice that starts now, and moves to its end.
  Json& advance(std::string_view name, std::string_view category, double ms) {
    const double start = std::exchange(now, now + std::max(std::round(ms * 1e6), 0.0));
    return events.emplace_back(Json{{"name", name},
                                    {"cat", category},
                                    {"ph", "X"},
                                    {"pid", 1},
                                    {"tid", 1},
                                    {"ts", start / 1e3},
                                    {"dur", (now - start) / 1e3}});
  }

  /// Adds a slice around those that `body` adds.
  void enclose(std::string_view name, const auto& body) {
    const double start = now;
    const size_t parent = events.size();
    advance(name, name, 0);
    body();
    events[parent]["dur"] = (now - start) / 1e3;
  }
};

void trace_steps(Trace& trace, const PlanProfile& runs, size_t run) {
  for (size_t i = 0; i < runs.step_ms.size(); ++i) {
    const StepSummary& step = runs.plan.steps[i];
    Json& slice = trace.advance(sources_of(step, step.kernel), line_of(step), runs.step_ms[i][run]);
    slice["args"] = {{"step", i},
                     {"kernel", kernel_of(step)},
                     {"nodes", step.nodes},
                     {"macs", step.macs},
                     {"bytes", step.bytes}};
  }
}

}  // namespace

std::string profile_report_json(const Profile& profile) {
  Json json = {{"model", profile.model},
               {"threads", profile.threads},
               {"machine", profile.machine},
               {"load", profile.load},
               {"load_ms", load_ms(profile)}};
  for (const PlanProfile& runs : profile.plans)
    json["plans"].push_back(plan_figures(profile, runs));
  return dump(json, 2) + '\n';
}

std::string profile_csv(const Profile& profile) {
  std::string csv = fmt::format("{}\n", fmt::join(kCsvColumns, ","));
  for (const auto& [name, ms] : profile.load)
    csv += csv_row("load", {{"name", name}, {"ms", summarize({ms})}});
  csv += csv_row("load_total", {{"ms", summarize({load_ms(profile)})}});
  for (size_t i = 0; i < profile.plans.size(); ++i) {
    const Json plan = plan_figures(profile, profile.plans[i]);
    for (const Json& step : plan["steps"]) {
      csv += csv_row("step",
                     merged(step, {{"plan", i}, {"step", step["index"]}, {"name", step["line"]}}));
    }
    for (const Json& line : plan["lines"]) csv += csv_row("line", merged(line, {{"plan", i}}));
    csv += csv_row("total", {{"plan", i}, {"ms", plan["total_ms"]}, {"share", 1}});
  }
  return csv;
}

std::string profile_page(const Profile& profile) {
  // Only '<' can end a script element or open a comment in it, and JSON has it only in strings.
  std::string data;
  for (const char c : profile_report_json(profile)) c == '<' ? data += "\\u003c" : data += c;
  constexpr std::string_view kMark = "{{report}}";
  return std::string(kProfilePage).replace(kProfilePage.find(kMark), kMark.size(), data);
}

std::string profile_trace(const Profile& profile) {
  Trace trace;
  trace.events.push_back(
      {{"name", "process_name"}, {"ph", "M"}, {"pid", 1}, {"args", {{"name", profile.model}}}});
  trace.enclose("load", [&] {
    for (const LoadPhase& phase : profile.load) trace.advance(phase.name, "load phase", phase.ms);
  });
  for (const PlanProfile& runs : profile.plans) {
    const std::vector<double> overhead = overhead_ms(runs);
    const size_t count = overhead.size();
    for (size_t run = count - std::min(count, kMostTracedRuns); run < count; ++run) {
      trace.enclose("run", [&] {
        trace_steps(trace, runs, run);
        trace.advance(kOverheadLine, kOverheadLine, overhead[run]);
      });
    }
  }
  return dump({{"displayTimeUnit", "ms"}, {"traceEvents", trace.events}}) + '\n';
}

}  // namespace edgewise
