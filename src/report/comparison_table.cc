#include <fmt/core.h>

#include <cmath>

#include "report/comparison.h"
#include "report/step_text.h"
#include "report/table.h"

namespace edgewise {
namespace {

constexpr size_t kMostSteps = 10;

std::string side_lines(std::string_view label, const Side& side) {
  return labelled(
      label,
      fmt::format("{}: {} ms, {}, {}", side.name, format_ms(side.latency_ms, side.latency_ms),
                  counted(side.runs.plan.steps.size(), "step"), counted(side.threads, "thread")));
}

std::string agreement_lines(const Agreement& agreement) {
  constexpr std::string_view kWords[] = {"agree", "DISAGREE", "were not checked"};
  return labelled("outputs", fmt::format("{}: {}", kWords[static_cast<size_t>(agreement.status)],
                                         agreement.detail));
}

std::string verdict_lines(const Comparison& comparison) {
  const Ratio& ratio = comparison.ratio;
  if (std::isinf(ratio.high)) {
    return labelled("result", "too few runs to tell; profile with more --runs");
  }
  const bool differs = ratio.is_a_difference(comparison.floor);
  std::string verdict = "no difference";
  if (differs) {
    verdict = ratio.estimate > 1 ? fmt::format("B is slower: A is {:.2f}x as fast", ratio.estimate)
                                 : fmt::format("B is faster: {:.2f}x as fast", 1 / ratio.estimate);
  } else if (ratio.low > 1 || ratio.high < 1) {
    verdict += fmt::format(" beyond {:g}%", 100 * comparison.floor);
  } else if (ratio.high / ratio.low > 1.2) {
    verdict += fmt::format(" found, but the times are noisy; try more {}",
                           comparison.blocks > 0 ? "--seconds" : "--runs");
  }
  const std::string basis =
      comparison.blocks > 0 ? fmt::format("from {} blocks of alternating runs", comparison.blocks)
                            : "which leaves out how the machine changed between the profiles";
  return labelled("result", verdict) +
         labelled("B / A",
                  fmt::format("{:.3f}; {:g}% interval {:.3f} to {:.3f}, {}", ratio.estimate,
                              100 * kConfidence, ratio.low, ratio.high, basis));
}

std::vector<Column> with_times(std::vector<Column> columns) {
  for (const char* title : {"A ms", "B ms", "B - A"}) columns.push_back({title, Align::kRight});
  return columns;
}

void add_gap(Table& table, std::vector<std::string> cells, const Gap& gap, double scale) {
  cells.push_back(format_ms(gap.a_ms, scale));
  cells.push_back(format_ms(gap.b_ms, scale));
  cells.push_back((gap.ms() > 0 ? "+" : "") + format_ms(gap.ms(), scale));
  table.add_row(std::move(cells));
}

std::string step_table(const Comparison& comparison, std::vector<Gap> gaps, double scale) {
  std::erase_if(gaps, [](const Gap& gap) { return gap.kind == TimeKind::kOverhead; });
  Table table(with_times({{"widest gaps"}, {"step in A"}, {"step in B"}}));
  const auto cell = [](const Side& side, std::optional<size_t> i) {
    return i ? fmt::format("{} {}", *i, kernel_of(side.runs.plan.steps[*i])) : "-";
  };
  Gap rest;
  for (size_t i = 0; i < gaps.size(); ++i) {
    const Gap& gap = gaps[i];
    if (i >= kMostSteps) {
      rest.a_ms += gap.a_ms;
      rest.b_ms += gap.b_ms;
      continue;
    }
    const StepSummary& step = gap.step_b ? comparison.b.runs.plan.steps[*gap.step_b]
                                         : comparison.a.runs.plan.steps[*gap.step_a];
    add_gap(table,
            {sources_of(step), cell(comparison.a, gap.step_a), cell(comparison.b, gap.step_b)}, gap,
            scale);
  }
  if (gaps.size() > kMostSteps) {
    add_gap(table, {fmt::format("{} more", gaps.size() - kMostSteps), "", ""}, rest, scale);
  }
  return table.text();
}

}  // namespace

std::string comparison_table(const Comparison& comparison) {
  const Side &a = comparison.a, &b = comparison.b;
  std::string text = side_lines("A", a) + side_lines("B", b) +
                     agreement_lines(comparison.agreement) + verdict_lines(comparison);
  if (!comparison.ratio.is_a_difference(comparison.floor)) return text;

  const double scale = std::max(a.latency_ms, b.latency_ms);
  const std::vector<Gap> gaps = attribute(a, b);
  Table kinds(with_times({{"one run"}}));
  for (const Gap& sum : by_kind(gaps)) add_gap(kinds, {std::string(name_of(sum.kind))}, sum, scale);
  add_gap(kinds, {"total"}, {.a_ms = a.latency_ms, .b_ms = b.latency_ms}, scale);
  return fmt::format("{}\n{}\n{}", text, kinds.text(), step_table(comparison, gaps, scale));
}

}  // namespace edgewise
