#include <cmath>

#include "report/comparison.h"
#include "report/json.h"

namespace edgewise {
namespace {

using report::Json;

Json side_json(const Side& side) {
  return {{"name", side.name},
          {"threads", side.threads},
          {"latency_ms", side.latency_ms},
          {"steps", side.runs.plan.steps.size()}};
}

Json step_json(const Side& side, std::optional<size_t> index) {
  if (!index) return nullptr;
  const StepSummary& step = side.runs.plan.steps[*index];
  return {{"index", *index}, {"kernel", step.kernel}, {"nodes", step.nodes}};
}

Json gap_json(const Gap& gap) {
  return {
      {"line", name_of(gap.kind)}, {"a_ms", gap.a_ms}, {"b_ms", gap.b_ms}, {"gap_ms", gap.ms()}};
}

std::string_view verdict_of(const Comparison& comparison) {
  if (std::isinf(comparison.ratio.high)) return "too few runs";
  if (!comparison.ratio.is_a_difference(comparison.floor)) return "no difference";
  return comparison.ratio.estimate > 1 ? "slower" : "faster";
}

}  // namespace

std::string comparison_json(const Comparison& comparison) {
  const std::vector<Gap> gaps = attribute(comparison.a, comparison.b);
  Json lines = Json::array(), steps = lines;
  for (const Gap& sum : by_kind(gaps)) lines.push_back(gap_json(sum));
  for (const Gap& gap : gaps) {
    if (gap.kind == TimeKind::kOverhead) continue;
    Json& step = steps.emplace_back(gap_json(gap));
    step["a"] = step_json(comparison.a, gap.step_a);
    step["b"] = step_json(comparison.b, gap.step_b);
  }
  constexpr std::string_view kStatuses[] = {"agree", "disagree", "unchecked"};
  const Agreement& agreement = comparison.agreement;
  return report::dump({{"a", side_json(comparison.a)},
                       {"b", side_json(comparison.b)},
                       {"outputs",
                        {{"status", kStatuses[static_cast<size_t>(agreement.status)]},
                         {"error", report::or_null(agreement.error)},
                         {"detail", agreement.detail}}},
                       {"verdict", verdict_of(comparison)},
                       {"ratio", comparison.ratio.estimate},
                       {"interval", {comparison.ratio.low, comparison.ratio.high}},
                       {"confidence", kConfidence},
                       {"floor", comparison.floor},
                       {"blocks", comparison.blocks},
                       {"lines", lines},
                       {"steps", steps}},
                      2);
}

}  // namespace edgewise
