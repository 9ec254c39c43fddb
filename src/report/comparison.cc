#include "report/comparison.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/median.h"

namespace edgewise {
namespace {

/// For each step, and last for the overhead.
std::vector<double> shares_of_latency(const Side& side) {
  std::vector<double> ms, overhead = side.runs.total_ms;
  for (const std::vector<double>& times : side.runs.step_ms) {
    ms.push_back(median(times));
    for (size_t run = 0; run < times.size(); ++run) overhead[run] -= times[run];
  }
  ms.push_back(std::max(median(overhead), 0.0));
  const double sum = std::accumulate(ms.begin(), ms.end(), 0.0);
  for (double& each : ms) each *= sum > 0 ? side.latency_ms / sum : 0;
  return ms;
}

double elements_of(const StepSummary& step) {
  return std::accumulate(step.shape.begin(), step.shape.end(), 1.0 * step.tiles,
                         std::multiplies<>());
}

/// 0 for steps that are not to be paired. Names alone cannot decide: other spellings have others.
int likeness(const StepSummary& a, const StepSummary& b) {
  if (kind_of(a) != kind_of(b)) return 0;
  const bool same_work = a.macs > 0 && a.macs == b.macs;
  const bool same_node = std::ranges::find_first_of(a.nodes, b.nodes) != a.nodes.end();
  const bool same_op = a.op == b.op;
  if (!same_work && !same_op && !same_node) return 0;
  return 4 * same_work + 2 * same_node + same_op + (elements_of(a) == elements_of(b));
}

/// The pairing that keeps both orders and has the greatest likeness in all.
std::vector<Gap> align(std::span<const StepSummary> a, std::span<const StepSummary> b) {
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
    Gap& gap = gaps.emplace_back();
    gap.kind = kind_of(only_a ? a[i] : b[j]);
    if (paired || only_a) gap.step_a = i++;
    if (!only_a) gap.step_b = j++;
  }
  return gaps;
}

}  // namespace

std::vector<Gap> attribute(const Side& a, const Side& b) {
  const std::vector<double> a_ms = shares_of_latency(a), b_ms = shares_of_latency(b);
  std::vector<Gap> gaps = align(a.runs.plan.steps, b.runs.plan.steps);
  for (Gap& gap : gaps) {
    if (gap.step_a) gap.a_ms = a_ms[*gap.step_a];
    if (gap.step_b) gap.b_ms = b_ms[*gap.step_b];
  }
  gaps.push_back({.a_ms = a_ms.back(), .b_ms = b_ms.back()});
  std::ranges::stable_sort(gaps, std::greater<>(), [](const Gap& g) { return std::abs(g.ms()); });
  return gaps;
}

std::array<Gap, kTimeKindNames.size()> by_kind(std::span<const Gap> gaps) {
  std::array<Gap, kTimeKindNames.size()> sums;
  for (size_t i = 0; i < sums.size(); ++i) sums[i].kind = static_cast<TimeKind>(i);
  for (const Gap& gap : gaps) {
    sums[static_cast<size_t>(gap.kind)].a_ms += gap.a_ms;
    sums[static_cast<size_t>(gap.kind)].b_ms += gap.b_ms;
  }
  return sums;
}

}  // namespace edgewise
