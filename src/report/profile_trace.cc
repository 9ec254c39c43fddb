#include <cmath>

#include "report/breakdown.h"
#include "report/json.h"
#include "report/profile_report.h"
#include "report/step_text.h"

namespace edgewise {
namespace {

using report::Json;

constexpr size_t kMostRuns = 100;

/// Counts whole nanoseconds: viewers drop a slice that sticks out of its parent by a rounding.
class Trace {
 public:
  explicit Trace(const std::string& process) {
    events_.push_back(
        {{"name", "process_name"}, {"ph", "M"}, {"pid", 1}, {"args", {{"name", process}}}});
  }

  /// Adds a slice that starts now, and moves to its end.
  void advance(std::string_view name, std::string_view category, double ms, Json args = {}) {
    const double start = now_;
    now_ += std::max(std::round(ms * 1e6), 0.0);
    events_.push_back(slice(name, category, start));
    if (!args.is_null()) events_.back()["args"] = std::move(args);
  }

  /// Adds a slice around those that `body` adds.
  template <typename Body>
  void enclose(std::string_view name, std::string_view category, const Body& body) {
    const double start = now_;
    const size_t parent = events_.size();
    events_.push_back(nullptr);
    body();
    events_[parent] = slice(name, category, start);
  }

  std::string text() const {
    return report::dump({{"displayTimeUnit", "ms"}, {"traceEvents", events_}}, -1);
  }

 private:
  Json slice(std::string_view name, std::string_view category, double start) const {
    return {{"name", name},
            {"cat", category},
            {"ph", "X"},
            {"pid", 1},
            {"tid", 1},
            {"ts", start / 1e3},
            {"dur", (now_ - start) / 1e3}};
  }

  Json events_ = Json::array();
  double now_ = 0;
};

void add_run(Trace& trace, const PlanProfile& runs, size_t run) {
  double overhead_ms = runs.total_ms[run];
  for (size_t i = 0; i < runs.step_ms.size(); ++i) {
    const StepSummary& step = runs.plan.steps[i];
    trace.advance(step.nodes.empty() ? step.kernel : sources_of(step), name_of(kind_of(step)),
                  runs.step_ms[i][run],
                  {{"step", i},
                   {"kernel", kernel_of(step)},
                   {"nodes", step.nodes},
                   {"macs", step.macs},
                   {"bytes", step.bytes}});
    overhead_ms -= runs.step_ms[i][run];
  }
  trace.advance(name_of(TimeKind::kOverhead), name_of(TimeKind::kOverhead), overhead_ms);
}

}  // namespace

std::string report_trace(const Profile& profile) {
  Trace trace(profile.model);
  trace.enclose("load", "load", [&] {
    for (const LoadPhase& phase : profile.load) trace.advance(phase.name, "load phase", phase.ms);
  });
  for (const PlanProfile& runs : profile.plans) {
    const size_t count = runs.total_ms.size();
    for (size_t run = count - std::min(count, kMostRuns); run < count; ++run) {
      trace.enclose("run", "run", [&] { add_run(trace, runs, run); });
    }
  }
  return trace.text();
}

}  // namespace edgewise
