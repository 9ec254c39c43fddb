#include "backends/gpus/tuner.h"

#include "base/checksum.h"

namespace edgewise::gpus {
namespace {

/// The model is rough, so it only rules out what it puts beyond this factor of the best.
constexpr double kPromising = 2;
/// Timings are noisy, so the favourite loses only to one that is this much faster.
constexpr double kMargin = 1.05;

}  // namespace

void Tuner::reprice(std::vector<Unit>& units, double end) {
  std::vector<Contest> contests(units.size());
  std::ranges::transform(units, contests.begin(),
                         [](const Unit& unit) { return promising_steps(unit, kPromising); });
  hold(contests, end);
  for (size_t i = 0; i < units.size(); ++i) {
    if (contests[i].size() < 2 || !time_of(contests[i][0])) continue;
    // Times are put on the model's scale, since the copies that they compete with are not timed.
    const Step& favourite = contests[i][0];
    const double scale = kMargin * favourite.nanoseconds / *time_of(favourite);
    for (Candidate& candidate : units[i].candidates) {
      const std::optional<double> time = time_of(candidate.step);
      if (time && candidate.step.key != favourite.key) candidate.step.nanoseconds = *time * scale;
      candidate.step.measured = time.has_value();
    }
  }
}

void Tuner::choose_hints(std::vector<DraftStep>& drafts,
                         const std::function<Contest(const Step&)>& variants, double end) {
  std::vector<Contest> contests;
  contests.reserve(drafts.size());
  for (const DraftStep& draft : drafts) contests.push_back(variants(draft.step));
  hold(contests, end);
  for (size_t i = 0; i < drafts.size(); ++i) {
    Step& step = drafts[i].step;
    std::optional<double> to_beat;
    for (const Step& contender : contests[i]) {
      const std::optional<double> time = time_of(contender);
      if (!time || (to_beat && *time >= *to_beat)) continue;
      to_beat = to_beat ? *time : *time / kMargin;
      step.hints = contender.hints;
      step.nanoseconds = *time;
      step.measured = true;
    }
  }
}

void Tuner::hold(std::vector<Contest> contests, double end) {
  std::erase_if(contests, [](const Contest& contest) { return contest.size() < 2; });
  std::ranges::stable_sort(contests, std::greater<>(),
                           [](const Contest& contest) { return contest[0].nanoseconds; });
  for (size_t i = 0; i < contests.size() && ms_until(end) > 0; ++i) {
    tuning_.report(tuning_.stopwatch.milliseconds() / (1000 * tuning_.seconds));
    const auto is_known = [&](const Step& step) { return time_of(step).has_value(); };
    if (!std::ranges::all_of(contests[i], is_known)) measure(contests[i], end);
  }
}

void Tuner::measure(const Contest& contest, double end) {
  const std::vector<double> times = tuning_.measurer.time_steps(contest, target_, 0, ms_until(end));
  if (times.size() < 2) return;
  for (size_t i = 0; i < times.size(); ++i) tuning_.measurements[name_of(contest[i])] = times[i];
}

std::string Tuner::name_of(const Step& step) const {
  const RuntimeTarget& device = target_.runtimes[0];
  std::string name = fmt::format("{} {} {}", device.runtime, device.family, to_hex(step.key));
  if (!step.hints.work_group.empty()) name += to_string(step.hints.work_group);
  return name;
}

std::optional<double> Tuner::time_of(const Step& step) const {
  const auto known = tuning_.measurements.find(name_of(step));
  if (known == tuning_.measurements.end() || !(known->second > 0)) return std::nullopt;
  return known->second;
}

}  // namespace edgewise::gpus
