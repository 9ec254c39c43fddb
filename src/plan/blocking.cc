// Tunes how the CPU's GEMMs block their rows and share them out. That changes no layout and no
// result, so all steps of a finished plan try one setting at once, each in its real surroundings.
#include "base/checksum.h"
#include "ops/convolution.h"
#include "ops/quantized.h"
#include "plan/tuner.h"

namespace edgewise {
namespace {

struct Setting {
  int64_t blocking;
  bool other_split;
};

/// A tuning cache holds positions in this list, counted from 1.
constexpr std::array<Setting, 6> kSettings = {
    {{0, false}, {-1, false}, {1, false}, {-2, false}, {2, false}, {0, true}}};

/// Another setting must gain more than this on the whole, and lose no more on any number of
/// threads.
constexpr double kNoise = 1.03;
constexpr double kLongestProfileMs = 5000;

bool takes_setting(const Step& step) {
  return step.op.as<ops::Convolution>() || step.op.as<ops::QConvolution>() || step.op == Op::kChain;
}

std::string setting_key(const Step& step) { return "blocking " + to_hex(step.key); }

void apply(const Setting& setting, Step& step) {
  if (!takes_setting(step)) return;
  step.hints.blocking = setting.blocking;
  step.hints.other_split = setting.other_split;
}

/// By setting and step.
using Times = std::vector<std::vector<double>>;

/// For the steps that have the key `key`, from their times on each number of threads.
size_t best_setting(std::span<const Step> steps, uint64_t key, std::span<const Times> profiles) {
  const auto total = [&](const std::vector<double>& times) {
    double sum = 1e-9;
    for (size_t i = 0; i < steps.size(); ++i) sum += steps[i].key == key ? times[i] : 0;
    return sum;
  };
  size_t best = 0;
  double to_beat = 1 / kNoise;
  for (size_t setting = 1; setting < kSettings.size(); ++setting) {
    double mean = 0, worst = 0;
    for (const Times& times : profiles) {
      const double ratio = total(times[setting]) / total(times[0]);
      mean += ratio / static_cast<double>(profiles.size());
      worst = std::max(worst, ratio);
    }
    if (mean >= to_beat || worst > kNoise) continue;
    best = setting;
    to_beat = mean;
  }
  return best;
}

void measure_settings(const Plan& plan, const Tuning& tuning, double milliseconds) {
  std::vector<Program> programs(kSettings.size(), with_packed_weights(plan));
  for (size_t i = 0; i < kSettings.size(); ++i) {
    for (Step& step : programs[i].steps) apply(kSettings[i], step);
  }
  std::vector<int> thread_counts = {1};
  add_new(thread_counts, {tuning.measurer.cpus()});
  std::vector<Times> profiles;
  for (const int threads : thread_counts) {
    Times times =
        tuning.measurer.profile(programs, threads, std::min(milliseconds / 2, kLongestProfileMs));
    if (!times.empty()) profiles.push_back(std::move(times));
  }
  const std::vector<Step>& steps = plan.program.steps;
  for (const Step& step : steps) {
    if (!takes_setting(step)) continue;
    const size_t best = profiles.empty() ? 0 : best_setting(steps, step.key, profiles);
    tuning.measurements.emplace(setting_key(step), static_cast<double>(best + 1));
  }
}

}  // namespace

bool tune_blocking(Plan& plan, const Tuning& tuning, double milliseconds) {
  // Five samples of each setting, on one thread and on all, each after a run that warms it up.
  constexpr double kLeastRuns = 5 * kSettings.size() * 2 * 2;
  bool is_known = true;
  double run_ms = 0;
  for (const Step& step : plan.program.steps) {
    is_known =
        is_known && (!takes_setting(step) || tuning.measurements.contains(setting_key(step)));
    run_ms += step.nanoseconds / 1e6;
  }
  if (!is_known) {
    if (milliseconds < kLeastRuns * run_ms) return false;
    measure_settings(plan, tuning, milliseconds);
  }
  for (Step& step : plan.program.steps) {
    if (!takes_setting(step)) continue;
    const double position = tuning.measurements.at(setting_key(step));
    if (position >= 1 && position <= kSettings.size())
      apply(kSettings[static_cast<size_t>(position) - 1], step);
  }
  return true;
}

}  // namespace edgewise
