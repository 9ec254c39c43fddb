// The verdict on two models or two profiles of Edgewise's own, as a table and as JSON.
#include <cmath>

#include "base/stopwatch.h"
#include "report/breakdown.h"
#include "report/comparison.h"
#include "report/plan_text.h"

namespace edgewise {

NLOHMANN_JSON_SERIALIZE_ENUM(Agreement::Status, {{Agreement::Status::kAgree, "agree"},
                                                 {Agreement::Status::kDisagree, "disagree"},
                                                 {Agreement::Status::kUnchecked, "unchecked"}})
EDGEWISE_JSON_FIELDS(Agreement, status, error, detail)

namespace {

/// Two copies of one container differ by about this much, as their pages happen to lie.
constexpr double kModelFloor = 0.02;
/// A profile is one session, at one time.
constexpr double kProfileFloor = 0.05;

struct Verdict {
  Ratio ratio;
  /// The smallest relative gap that counts as a difference.
  double floor = 0;
  /// How many independent blocks of alternating runs were timed; none for profiles.
  size_t blocks = 0;

  std::string_view word() const {
    if (std::isinf(ratio.high)) return "too few runs";
    if (!ratio.is_a_difference(floor)) return "no difference";
    return ratio.estimate > 1 ? "slower" : "faster";
  }

  std::string lines() const {
    if (std::isinf(ratio.high))
      return labelled("result", "too few runs to tell; profile with more --runs");
    std::string result = "no difference";
    if (ratio.is_a_difference(floor)) {
      result = ratio.estimate > 1 ? fmt::format("B is slower: A is {:.2f}x as fast", ratio.estimate)
                                  : fmt::format("B is faster: {:.2f}x as fast", 1 / ratio.estimate);
    } else if (ratio.low > 1 || ratio.high < 1) {
      result += fmt::format(" beyond {:g}%", 100 * floor);
    } else if (ratio.high / ratio.low > 1.2) {
      result += fmt::format(" found, but the times are noisy; try more {}",
                            blocks > 0 ? "--seconds" : "--runs");
    }
    const std::string basis = blocks > 0
                                  ? fmt::format("from {} blocks of alternating runs", blocks)
                                  : "which leaves out how the machine changed between the profiles";
    return labelled("result", result) +
           labelled("B / A",
                    fmt::format("{:.3f}; {:g}% interval {:.3f} to {:.3f}, {}", ratio.estimate,
                                100 * kConfidence, ratio.low, ratio.high, basis));
  }
};

GapFormat step_format(const Side& a, const Side& b) {
  const double scale = std::max(a.latency_ms, b.latency_ms);
  const auto step = [&](size_t side, size_t i) -> const StepSummary& {
    return (side == 0 ? a : b).runs.plan.steps[i];
  };
  const auto cells = [=](const Gap& gap) {
    const auto kernel = [&](size_t side, std::optional<size_t> i) {
      return i ? fmt::format("{} {}", *i, kernel_of(step(side, *i))) : "-";
    };
    return TableRow{{"widest gaps", sources_of(gap.in_b ? step(1, *gap.in_b) : step(0, *gap.in_a))},
                    {"step in A", kernel(0, gap.in_a)},
                    {"step in B", kernel(1, gap.in_b)}};
  };
  const auto json = [=](size_t side, size_t i) {
    return Json{{"index", i}, {"kernel", step(side, i).kernel}, {"nodes", step(side, i).nodes}};
  };
  return {"ms", [=](double ms) { return format_ms(ms, scale); }, "one run", "line", cells, json};
}

ComparisonReport report_on(const Side& a, const Side& b, const Agreement& agreement,
                           const Verdict& verdict) {
  std::vector<Gap> steps = step_gaps(a, b), lines(kTimeLines.size());
  for (size_t i = 0; i < lines.size(); ++i) lines[i].kind = kTimeLines[i];
  lines = sum_by_kind(steps, lines);
  std::erase_if(steps, [](const Gap& gap) { return gap.kind == kOverheadLine; });
  const GapFormat format = step_format(a, b);

  const auto side_text = [](const Side& side) {
    return fmt::format("{}: {} ms, {}, {}", side.name, format_ms(side.latency_ms, side.latency_ms),
                       counted(side.runs.plan.steps.size(), "step"),
                       counted(side.threads, "thread"));
  };
  constexpr const char* kStatuses[] = {"agree: ", "DISAGREE: ", "were not checked: "};
  std::string table = labelled("A", side_text(a)) + labelled("B", side_text(b));
  table += labelled("outputs", kStatuses[static_cast<size_t>(agreement.status)] + agreement.detail);
  table += verdict.lines();
  if (verdict.ratio.is_a_difference(verdict.floor)) table += format.tables(lines, steps);

  const auto side_json = [](const Side& side) {
    return Json{{"name", side.name},
                {"threads", side.threads},
                {"latency_ms", side.latency_ms},
                {"steps", side.runs.plan.steps.size()}};
  };
  const Json json = {{"a", side_json(a)},
                     {"b", side_json(b)},
                     {"outputs", agreement},
                     {"verdict", verdict.word()},
                     {"ratio", verdict.ratio.estimate},
                     {"interval", {verdict.ratio.low, verdict.ratio.high}},
                     {"confidence", kConfidence},
                     {"floor", verdict.floor},
                     {"blocks", verdict.blocks},
                     {"lines", format.json(lines)},
                     {"steps", format.json(steps)}};
  return {table, dump(json, 2) + '\n', agreement};
}

}  // namespace

ComparisonReport compare_timings(const TimedModel& a, const TimedModel& b,
                                 const Agreement& agreement) {
  require<InputError>(!a.block_ms.empty() && a.block_ms.size() == b.block_ms.size() &&
                          !a.profile.plans.empty() && !b.profile.plans.empty(),
                      "each model needs a profile, and a time for every block");
  std::vector<double> ratios, levels;  // A level is the geometric mean of the two times.
  for (size_t i = 0; i < a.block_ms.size(); ++i) {
    ratios.push_back(b.block_ms[i] / a.block_ms[i]);
    levels.push_back(std::sqrt(a.block_ms[i] * b.block_ms[i]));
  }
  const Ratio ratio = ratio_of_blocks(ratios);
  const double a_ms = median(levels) / std::sqrt(ratio.estimate);
  return report_on({a.name, a.profile.threads, a_ms, a.profile.plans[0]},
                   {b.name, b.profile.threads, a_ms * ratio.estimate, b.profile.plans[0]},
                   agreement, {ratio, kModelFloor, ratios.size()});
}

ComparisonReport compare_profiles(const std::filesystem::path& a, const std::filesystem::path& b,
                                  double tolerance) {
  require<InputError>(
      is_device_profile(a) == is_device_profile(b),
      "only one of {} and {} holds a device's figures; give two profiles of one kind", a.string(),
      b.string());
  if (is_device_profile(a)) return compare_device_profiles(a.string(), b.string());
  const Profile of_a = read_profile(a), of_b = read_profile(b);
  const PlanProfile& runs_a = of_a.plans[0];
  const auto same_shapes = std::ranges::find_if(of_b.plans, [&](const PlanProfile& runs) {
    return std::ranges::equal(runs.plan.inputs, runs_a.plan.inputs, {}, &TensorInfo::shape,
                              &TensorInfo::shape);
  });
  const PlanProfile& runs_b = same_shapes == of_b.plans.end() ? of_b.plans[0] : *same_shapes;
  ComparisonReport report =
      report_on({a.string(), of_a.threads, median(runs_a.total_ms), runs_a},
                {b.string(), of_b.threads, median(runs_b.total_ms), runs_b},
                check_samples(runs_a, runs_b, tolerance),
                {ratio_of_series(runs_a.total_ms, runs_b.total_ms), kProfileFloor});
  if (of_a.machine.name != of_b.machine.name)
    report.notices = {"the profiles are from different processors"};
  return report;
}

}  // namespace edgewise
