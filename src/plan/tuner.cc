#include "plan/tuner.h"

#include <set>

#include "base/checksum.h"

namespace edgewise {
namespace {

/// A candidate is timed if the model puts it within this factor of the best.
constexpr double kPromising = 1.6;
constexpr size_t kMostCandidates = 8;
/// Timings are noisy, so the model's favourite loses only to one that is this much faster.
constexpr double kMargin = 1.02;
/// The share of the time for candidates, and then for their blocking. The rest is for racing the
/// two plans.
constexpr double kCandidateShare = 0.7;
/// The same for devices, whose kernels take long to build.
constexpr double kDeviceShare = 0.9;
constexpr double kLongestRaceMs = 4000;

std::vector<Step> contenders(const Unit& unit) {
  std::vector<Step> steps = promising_steps(unit, kPromising);
  steps.resize(std::min(steps.size(), kMostCandidates));
  return steps;
}

bool has_a_choice(const Unit& unit) {
  return unit.kind == Unit::Kind::kKernel &&
         std::ranges::any_of(unit.candidates, [&](const Candidate& c) {
           return c.step.kernel != unit.candidates[0].step.kernel;
         });
}

double estimate_ms(const std::vector<Step>& steps) {
  double nanoseconds = 0;
  for (const Step& step : steps) nanoseconds += step.nanoseconds;
  return nanoseconds / 1e6;
}

std::optional<double> time_of(const Step& step, const Tuning& tuning) {
  const auto known = tuning.measurements.find(to_hex(step.key));
  return known == tuning.measurements.end() ? std::nullopt : std::optional(known->second);
}

/// Times the CPU's candidates, and returns for how many kinds of unit no time was left.
int64_t measure(const std::vector<Unit>& units, const Plan& untuned, const Tuning& tuning) {
  std::vector<std::vector<Step>> contests;
  std::set<uint64_t> seen;
  const auto is_known = [&](const Step& step) { return time_of(step, tuning).has_value(); };
  for (const Unit& unit : units) {
    if (!has_a_choice(unit)) continue;
    std::vector<Step> steps = contenders(unit);
    if (std::ranges::all_of(steps, is_known) || !seen.insert(steps[0].key).second) continue;
    contests.push_back(std::move(steps));
  }
  std::ranges::stable_sort(contests, std::greater<>(), estimate_ms);
  double all = 0;
  for (const std::vector<Step>& steps : contests) all += estimate_ms(steps);
  int64_t weight_bytes = 0, untimed = 0;
  for (const WeightRecipe& recipe : untuned.recipes) weight_bytes += recipe.bytes();

  for (double left = all; const std::vector<Step>& steps : contests) {
    const double round = estimate_ms(steps);
    const double available = tuning.ms_before(kCandidateShare);
    if (available < 2 * round) {
      ++untimed;
    } else {
      const std::vector<double> times = tuning.measurer.time_steps(
          steps, untuned.program.target, weight_bytes, available * round / left - round);
      for (size_t i = 0; i < times.size(); ++i)
        tuning.measurements[to_hex(steps[i].key)] = times[i];
    }
    left -= round;
    tuning.report(kCandidateShare * (1 - std::max(left, 0.0) / all));
  }
  return untimed;
}

/// Candidates that were not timed keep their modelled distance from the favourite.
void apply_times(Unit& unit, const Tuning& tuning) {
  if (!has_a_choice(unit)) return;
  const Step favourite = contenders(unit)[0];
  const std::optional<double> reference = time_of(favourite, tuning);
  if (!reference) return;
  for (Candidate& candidate : unit.candidates) {
    Step& step = candidate.step;
    const std::optional<double> time = time_of(step, tuning);
    const double scaled = step.nanoseconds * *reference / favourite.nanoseconds;
    step.measured = time.has_value();
    step.nanoseconds = time && step.key != favourite.key ? *time * kMargin : scaled;
  }
}

bool is_on_cpu(const Plan& plan) { return plan.program.target.runtimes.empty(); }

/// The key of a plan's race in the cache. It stands for what the plan does, as far as speed goes.
std::string race_key(const Plan& plan) {
  std::string text;
  for (const Step& step : plan.program.steps) {
    text += is_on_cpu(plan)
                ? fmt::format("{} {} {};", step.kernel, to_string(step.output().layout), step.tiles)
                : step.kernel + to_string(step.attributes());
    if (step.hints.blocking != 0 || step.hints.other_split)
      text += fmt::format("{} {};", step.hints.blocking, step.hints.other_split);
  }
  return "race " + to_hex(checksum(text));
}

/// The time of `tuned` over that of `untuned`. On the CPU it is the worse of one thread and all of
/// them, and empty if too little time is left.
std::optional<double> race(const Plan& tuned, const Plan& untuned, const Tuning& tuning) {
  const double run_ms = estimate_ms(tuned.program.steps);
  // Packing both plans, and five rounds of each race. Fewer would store a guess for good.
  if (is_on_cpu(tuned) && tuning.remaining_ms() < 60 * run_ms) return std::nullopt;
  const Program a = with_packed_weights(untuned), b = with_packed_weights(tuned);
  const double each_ms = is_on_cpu(tuned)
                             ? std::min(tuning.remaining_ms() / 2 - 8 * run_ms, kLongestRaceMs)
                             : (1 - kDeviceShare) * 1000 * tuning.seconds;
  const auto ratio_on = [&](int threads) {
    return tuning.measurer.time_ratio(a, b, threads, each_ms).value_or(1);
  };
  const double ratio = ratio_on(1);
  if (!is_on_cpu(tuned) || ratio >= 1 || tuning.measurer.cpus() == 1) return ratio;
  tuning.report((1 + kCandidateShare) / 2);
  return std::max(ratio, ratio_on(tuning.measurer.cpus()));
}

}  // namespace

std::vector<Step> promising_steps(const Unit& unit, double factor) {
  if (unit.kind != Unit::Kind::kKernel) return {};
  std::vector<Step> steps(unit.candidates.size());
  std::ranges::transform(unit.candidates, steps.begin(), &Candidate::step);
  std::ranges::stable_sort(steps, {}, &Step::nanoseconds);
  const double limit = factor * steps[0].nanoseconds;
  std::set<uint64_t> seen;
  std::erase_if(steps, [&](const Step& step) {
    return step.nanoseconds > limit || !seen.insert(step.key).second;
  });
  return steps;
}

Tuned tune(const std::function<Plan(const PlanOptions&)>& make, PlanOptions options,
           Tuning tuning) {
  tuning.report(0);
  Plan untuned = make(options);
  Tuned tuned;
  Tuning for_devices = tuning;
  for_devices.seconds *= kDeviceShare;
  options.tuning = &for_devices;
  if (is_on_cpu(untuned)) {
    options.reprice = [&, first = options.reprice](std::vector<Unit>& units) {
      if (first) first(units);
      tuned.untimed += measure(units, untuned, tuning);
      for (Unit& unit : units) apply_times(unit, tuning);
    };
  }
  tuned.plan = make(options);
  if (is_on_cpu(untuned) && !tune_blocking(tuned.plan, tuning, tuning.ms_before(kCandidateShare)))
    ++tuned.untimed;

  const std::string key = race_key(tuned.plan);
  const auto is_here = [&](const RuntimeTarget& each) { return tuning.measurer.has(each.runtime); };
  const bool may_differ = !is_on_cpu(untuned) || key != race_key(untuned);
  if (may_differ && tuning.measurer.has(kCpu) &&
      std::ranges::all_of(untuned.program.target.runtimes, is_here)) {
    if (!tuning.measurements.contains(key)) {
      const std::optional<double> ratio = race(tuned.plan, untuned, tuning);
      if (ratio) tuning.measurements[key] = *ratio;
      tuned.unraced = !ratio;
    }
    if (tuned.unraced || tuning.measurements[key] >= 1) {
      // Its steps still show the times that were measured.
      for (Step& step : untuned.program.steps) {
        const std::optional<double> time = time_of(step, tuning);
        if (!time || step.tiles > 1) continue;
        step.nanoseconds = *time;
        step.measured = true;
      }
      tuned.plan = std::move(untuned);
    }
  }
  tuning.report(1);
  return tuned;
}

}  // namespace edgewise
