#include <cmath>
#include <numeric>

#include "base/stopwatch.h"
#include "report/breakdown.h"
#include "report/comparison.h"

namespace edgewise {
namespace {

constexpr size_t kMostGapsShown = 10;

Gap sum_of(std::span<const Gap> gaps) {
  Gap sum;
  for (const Gap& gap : gaps) {
    sum.a += gap.a;
    sum.b += gap.b;
  }
  return sum;
}

/// For each step, and last for the overhead.
std::vector<double> shares_of_latency(const Side& side) {
  std::vector<double> ms(side.runs.step_ms.size());
  std::ranges::transform(side.runs.step_ms, ms.begin(), median);
  ms.push_back(std::max(median(overhead_ms(side.runs)), 0.0));
  const double sum = std::accumulate(ms.begin(), ms.end(), 0.0);
  for (double& each : ms) each *= sum > 0 ? side.latency_ms / sum : 0;
  return ms;
}

double elements_of(const StepSummary& step) {
  return std::accumulate(step.shape.begin(), step.shape.end(), 1.0 * step.tiles,
                         std::multiplies<>());
}

/// 0 for steps that are not to be paired. Names alone cannot decide, since two exports of one
/// network name their nodes differently.
int likeness(const StepSummary& a, const StepSummary& b) {
  if (line_of(a) != line_of(b)) return 0;
  const bool same_work = a.macs > 0 && a.macs == b.macs;
  const bool same_node = std::ranges::find_first_of(a.nodes, b.nodes) != a.nodes.end();
  const bool same_op = a.op == b.op;
  if (!same_work && !same_op && !same_node) return 0;
  return 4 * same_work + 2 * same_node + same_op + (elements_of(a) == elements_of(b));
}

/// The pairing that keeps both orders and has the greatest likeness in all.
std::vector<Gap> pair_steps(std::span<const StepSummary> a, std::span<const StepSummary> b) {
  std::vector best(a.size() + 1, std::vector<int>(b.size() + 1));  // From (i, j) to the ends.
  for (size_t i = a.size(); i-- > 0;) {
    for (size_t j = b.size(); j-- > 0;) {
      best[i][j] =
          std::max({best[i + 1][j], best[i][j + 1], best[i + 1][j + 1] + likeness(a[i], b[j])});
    }
  }
  std::vector<Gap> gaps;
  for (size_t i = 0, j = 0; i < a.size() || j < b.size();) {
    const int score = i < a.size() && j < b.size() ? likeness(a[i], b[j]) : 0;
    const bool paired = score > 0 && best[i][j] == best[i + 1][j + 1] + score;
    const bool only_a = !paired && i < a.size() && best[i][j] == best[i + 1][j];
    Gap& gap = gaps.emplace_back(Gap{line_of(only_a ? a[i] : b[j])});
    if (paired || only_a) gap.in_a = i++;
    if (!only_a) gap.in_b = j++;
  }
  return gaps;
}

}  // namespace

std::vector<Gap> step_gaps(const Side& a, const Side& b) {
  const std::vector<double> a_ms = shares_of_latency(a), b_ms = shares_of_latency(b);
  std::vector<Gap> gaps = pair_steps(a.runs.plan.steps, b.runs.plan.steps);
  for (Gap& gap : gaps) {
    if (gap.in_a) gap.a = a_ms[*gap.in_a];
    if (gap.in_b) gap.b = b_ms[*gap.in_b];
  }
  gaps.push_back({.kind = kOverheadLine, .a = a_ms.back(), .b = b_ms.back()});
  sort_widest_first(gaps);
  return gaps;
}

std::vector<Gap> sum_by_kind(std::span<const Gap> gaps, std::vector<Gap> sums) {
  for (const Gap& gap : gaps) {
    const auto known = std::ranges::find(sums, gap.kind, &Gap::kind);
    Gap& sum = known != sums.end() ? *known : sums.emplace_back(Gap{gap.kind});
    sum.a += gap.a;
    sum.b += gap.b;
  }
  return sums;
}

void sort_widest_first(std::vector<Gap>& gaps) {
  std::ranges::stable_sort(gaps, std::greater(), [](const Gap& g) { return std::abs(g.size()); });
}

std::string GapFormat::tables(std::span<const Gap> kinds, std::span<const Gap> gaps) const {
  const auto amounts = [&](const Gap& gap) {
    return TableRow{{"A " + unit, number(gap.a), kRight},
                    {"B " + unit, number(gap.b), kRight},
                    {"B - A", (gap.size() > 0 ? "+" : "") + number(gap.size()), kRight}};
  };
  Table sums, widest;
  for (const Gap& sum : kinds) sums.add({{kind_title, sum.kind}}, amounts(sum));
  sums.add({{kind_title, "total"}}, amounts(sum_of(kinds)));
  const size_t shown = std::min(gaps.size(), kMostGapsShown);
  for (const Gap& gap : gaps.first(shown)) widest.add(cells(gap), amounts(gap));
  if (const std::span<const Gap> rest = gaps.subspan(shown); !rest.empty()) {
    widest.add({{cells(gaps[0])[0].title, fmt::format("{} more", rest.size())}},
               amounts(sum_of(rest)));
  }
  return fmt::format("\n{}\n{}", sums.text(), widest.text());
}

Json GapFormat::json(std::span<const Gap> gaps) const {
  Json list = Json::array();
  for (const Gap& gap : gaps) {
    list.push_back({{kind_key, gap.kind},
                    {"a_" + unit, gap.a},
                    {"b_" + unit, gap.b},
                    {"gap_" + unit, gap.size()}});
    if (!gap.in_a && !gap.in_b) continue;
    list.back()["a"] = gap.in_a ? json_of_position(0, *gap.in_a) : Json();
    list.back()["b"] = gap.in_b ? json_of_position(1, *gap.in_b) : Json();
  }
  return list;
}

}  // namespace edgewise
