// A profile, for a terminal.
#include <algorithm>
#include <numeric>

#include "report/breakdown.h"
#include "report/plan_text.h"

namespace edgewise {
namespace {

constexpr size_t kSlowestSteps = 5;

TableRow time_cells(const Summary& ms, double share, double scale) {
  return {{"n", std::to_string(ms.count), kRight},     {"min", format_ms(ms.min, scale), kRight},
          {"p10", format_ms(ms.p10, scale), kRight},   {"p50", format_ms(ms.p50, scale), kRight},
          {"p90", format_ms(ms.p90, scale), kRight},   {"max", format_ms(ms.max, scale), kRight},
          {"mean", format_ms(ms.mean, scale), kRight}, {"share", percent(share), kRight}};
}

void add_step(Table& table, std::string_view title, const PlanSummary& plan, const Breakdown& times,
              size_t i) {
  const StepSummary& step = plan.steps[i];
  table.add({{"#", std::to_string(i), kRight}, {title, sources_of(step, step.kernel)}},
            time_cells(times.steps[i].ms, times.steps[i].share, times.total_ms.p50));
}

std::string lines_table(const Breakdown& times) {
  std::vector<LineTimes> lines = times.lines;
  lines.push_back({"total", times.steps.size(), times.total_ms, 1});
  Table table;
  for (const auto& [name, steps, ms, share] : lines) {
    table.add({{"one run, ms", name},
               {"steps", name == kOverheadLine ? "" : std::to_string(steps), kRight}},
              time_cells(ms, share, times.total_ms.p50));
  }
  return table.text();
}

std::string plan_section(const Profile& profile, const PlanProfile& runs) {
  const Breakdown times = break_down(profile, runs);
  std::string text;
  for (const TensorInfo& input : runs.plan.inputs) text += labelled("input", to_text(input));
  text += labelled("runs", fmt::format("{} with {} kernels, of which the latest {} are shown",
                                       runs.runs, runs.plan.cpu, times.total_ms.count));
  if (runs.sizes > 1) {
    text += labelled("sizes",
                     fmt::format("{} different ones; shapes and work are their means", runs.sizes));
  }
  Table steps, work;
  for (size_t i = 0; i < times.steps.size(); ++i) {
    const StepTimes& step = times.steps[i];
    add_step(steps, "source nodes; ms", runs.plan, times, i);
    work.add(work_cells(runs.plan, i),
             {{"p50", format_ms(step.ms.p50, times.total_ms.p50), kRight},
              {"model", format_ms(step.modelled_ms, times.total_ms.p50), kRight},
              {"of roof", percent(step.of_roof, 0), kRight},
              {"roof", step.bound}});
  }
  const auto [modelled_ms, measured_ms, step_error] = times.cost_model;
  const std::string costs = fmt::format(
      "the cost model expected {} ms{} and the steps took {} ms; step by step it is off by {}",
      format_ms(modelled_ms, measured_ms),
      profile.threads > 1 ? " if threads scale perfectly," : "",
      format_ms(measured_ms, measured_ms), percent(step_error, 0));
  return fmt::format("{}\n{}\n{}\n{}\n{}", text, steps.text(), work.text(), lines_table(times),
                     labelled("costs", costs));
}

}  // namespace

std::string profile_table(const Profile& profile) {
  const Machine& machine = profile.machine;
  std::string text = labelled("model", profile.model);
  text += labelled("machine", machine.name + "; " + counted(profile.threads, "thread"));
  text += labelled("roofs", fmt::format("for each thread {:.1f} GMAC/s, {:.1f} GB/s from cache and "
                                        "{:.1f} GB/s from memory",
                                        machine.gmacs_per_second, machine.cache_gb_per_second,
                                        machine.memory_gb_per_second));
  std::vector<LoadPhase> phases = profile.load;
  phases.push_back({"total", load_ms(profile)});
  Table loading;
  for (const auto& [name, ms] : phases) {
    loading.add({{"loading", name}, {"ms", format_ms(ms, phases.back().ms), kRight}});
  }
  text += '\n' + loading.text();
  for (const PlanProfile& runs : profile.plans) text += '\n' + plan_section(profile, runs);
  return text;
}

std::string profile_summary(const Profile& profile) {
  const PlanProfile& runs = profile.plans.front();
  const Breakdown times = break_down(profile, runs);
  std::vector<size_t> steps(times.steps.size());
  std::iota(steps.begin(), steps.end(), 0);
  std::ranges::stable_sort(steps, std::greater<>(), [&](size_t i) { return times.steps[i].share; });
  steps.resize(std::min(steps.size(), kSlowestSteps));
  Table slowest;
  for (const size_t i : steps) add_step(slowest, "slowest steps", runs.plan, times, i);
  std::string text = lines_table(times) + '\n' + slowest.text();
  if (profile.plans.size() == 1) return text;
  return fmt::format("plan 1 of {}; `edgewise report` shows all\n{}", profile.plans.size(), text);
}

}  // namespace edgewise
