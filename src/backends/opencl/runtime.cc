#include "plan/runtime.h"
#include "backends/opencl/backend.h"
#include "base/checksum.h"

namespace edgewise::opencl {
namespace {

/// The model is rough, so it only rules out what it puts beyond this factor of the best.
constexpr double kPromising = 2;
/// Timings are noisy, so the favourite loses only to one that is this much faster.
constexpr double kMargin = 1.05;
/// The shares of the allowance at which no more kernels, and no more work-groups, are started.
constexpr double kKernelsEnd = 0.5;
constexpr double kGroupsEnd = 0.9;

/// Times steps on a device, the slowest first, until the time is up. A step that is being built or
/// timed then is finished.
class Tuner {
 public:
  Tuner(const GpuBackend& backend, const Tuning& tuning)
      : backend_(backend), tuning_(tuning), allowance_ms_(tuning.remaining_ms()) {}

  /// Replaces the modelled times of promising candidates with measured ones.
  void reprice(std::vector<Unit>& units) {
    std::vector<Contest> contests(units.size());
    std::ranges::transform(units, contests.begin(),
                           [](const Unit& unit) { return promising_steps(unit, kPromising); });
    hold(contests, kKernelsEnd);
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

  /// Gives each step the work-group that is fastest for it.
  void choose_groups(std::vector<DraftStep>& drafts) {
    std::vector<Contest> contests;
    contests.reserve(drafts.size());
    for (const DraftStep& draft : drafts) contests.push_back(in_each_group(draft.step));
    hold(contests, kGroupsEnd);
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

 private:
  /// Ways to do one thing, the model's favourite first.
  using Contest = std::vector<Step>;

  /// Measures until `end`, a share of what was left of the allowance.
  void hold(std::vector<Contest> contests, double end) {
    std::erase_if(contests, [](const Contest& contest) { return contest.size() < 2; });
    std::ranges::stable_sort(contests, std::greater<>(),
                             [](const Contest& contest) { return contest[0].nanoseconds; });
    for (size_t i = 0; i < contests.size() && ms_until(end) > 0; ++i) {
      tuning_.report(tuning_.stopwatch.milliseconds() / (1000 * tuning_.seconds));
      const auto is_known = [&](const Step& step) { return time_of(step).has_value(); };
      if (!std::ranges::all_of(contests[i], is_known)) measure(contests[i], end);
    }
  }

  void measure(const Contest& contest, double end) {
    const std::vector<double> times =
        tuning_.measurer.time_steps(contest, backend_.target(), 0, ms_until(end));
    if (times.size() < 2) return;
    for (size_t i = 0; i < times.size(); ++i) tuning_.measurements[name_of(contest[i])] = times[i];
  }

  double ms_until(double end) const { return end * allowance_ms_ - stopwatch_.milliseconds(); }
  std::string name_of(const Step& step) const {
    std::string name = fmt::format("{} {} {}", kGpu, backend_.family().name, to_hex(step.key));
    if (!step.hints.work_group.empty()) name += to_string(step.hints.work_group);
    return name;
  }

  std::optional<double> time_of(const Step& step) const {
    const auto known = tuning_.measurements.find(name_of(step));
    if (known == tuning_.measurements.end() || !(known->second > 0)) return std::nullopt;
    return known->second;
  }

  Contest in_each_group(const Step& step) const {
    const Launch launch = launches_for(backend_.kernels(), at_typical_sizes(step)).at(0);
    const std::vector<Group>& groups = backend_.family().groups;
    Contest contest = {step};
    if (launch.teams || launch.group != groups[0] || launch.grid[0] * launch.grid[1] == 1) {
      return contest;
    }
    for (const Group& group : std::span(groups).subspan(1)) {
      contest.emplace_back(step).hints.work_group = to_ints(group);
    }
    return contest;
  }

  const GpuBackend& backend_;
  const Tuning& tuning_;
  double allowance_ms_;
  Stopwatch stopwatch_;
};

class GpuRuntime final : public KernelRuntime {
 public:
  GpuRuntime(std::unique_ptr<GpuBackend> backend, const Handover& handover)
      : KernelRuntime(backend->target().runtimes[0], *backend, handover),
        backend_(std::move(backend)) {}

  Lowered lower(const Graph& segment, const PlanOptions& options) const override {
    if (options.tuning == nullptr || !options.tuning->measurer.has(kGpu)) {
      return KernelRuntime::lower(segment, options);
    }
    Tuner tuner(*backend_, *options.tuning);
    PlanOptions timed = options;
    timed.reprice = [&](std::vector<Unit>& units) { tuner.reprice(units); };
    Lowered lowered = KernelRuntime::lower(segment, timed);
    tuner.choose_groups(lowered.steps);
    return lowered;
  }

 private:
  std::unique_ptr<GpuBackend> backend_;
};

}  // namespace

std::unique_ptr<Runtime> make_runtime(std::string_view family, const Device* /*device*/) {
  const Family& gpus = find_family(family);
  const Handover handover{gpus.transfer_nanoseconds, 1 / gpus.transfer_bytes_per_nanosecond, true};
  return std::make_unique<GpuRuntime>(std::make_unique<GpuBackend>(gpus), handover);
}

}  // namespace edgewise::opencl
