#include "quantize/speed.h"

#include <numeric>

#include "legalize/kernels.h"
#include "plan/planner.h"

namespace edgewise::quant {
namespace {

/// What the planner expects of a version of the model.
struct Forecast {
  Forecast(const Edits& edits, const Backend& target)
      : nanoseconds(edits.placement.layers.size()), kernels(nanoseconds.size()) {
    std::map<std::string_view, size_t> layer_of;
    for (size_t i = 0; i < nanoseconds.size(); ++i) {
      for (const std::string& name : edits.placement.layers[i].node.sources) layer_of[name] = i;
    }
    const Plan plan = make_plan(legalize_for_kernels(without_dead_code(edits.apply())), target);
    // A step that computes no layer is charged to the latest that did.
    std::set<size_t> charged = {0};
    for (const Step& step : plan.program.steps) {
      std::set<size_t> own;
      for (const std::string& name : step.sources) {
        if (layer_of.contains(name) && step.op.macs(step.input_types()) > 0)
          own.insert(layer_of.at(name));
      }
      // An integer step has also swallowed the Dequantize nodes of the layers that feed it.
      if (step.op.has(kQuantized) && !own.empty()) own = {*own.rbegin()};
      for (const size_t layer : own) kernels[layer] = step.kernel;
      if (!own.empty()) charged = own;
      if (own.size() > 1) fusions.push_back(own);
      for (const size_t layer : charged)
        nanoseconds[layer] += step.nanoseconds / std::ssize(charged);
      total += step.nanoseconds;
    }
  }

  // For each layer.
  std::vector<double> nanoseconds;
  std::vector<std::string> kernels;
  /// The layers that share a step.
  std::vector<std::set<size_t>> fusions;
  double total = 0;
};

/// What each layer would save in float. Those that would share a step gain or lose together.
std::vector<double> gains_of_float(const Forecast& present, const Forecast& in_float) {
  std::vector<double> gains(present.nanoseconds.size());
  std::ranges::transform(present.nanoseconds, in_float.nanoseconds, gains.begin(), std::minus());
  for (const std::set<size_t>& layers : in_float.fusions) {
    double sum = 0;
    for (const size_t layer : layers) sum += gains[layer];
    for (const size_t layer : layers) gains[layer] = sum / std::ssize(layers);
  }
  return gains;
}

/// The run of `values` that has the greatest sum.
std::span<double> best_run(std::span<double> values) {
  std::span<double> best;
  double most = 0, sum = 0;
  for (size_t first = 0, i = 0; i < values.size(); ++i) {
    if (sum <= 0) first = i, sum = 0;
    sum += values[i];
    if (sum > most) best = values.subspan(first, i + 1 - first), most = sum;
  }
  return best;
}

/// The chance that four independent values of a tensor are too large for 16-bit sums; see
/// backends/cpu/integer/acc16.h.
double overflow_chance(std::span<const Histogram::Bin> bins, const Affine& affine) {
  constexpr int kHighestUncentred = 32;
  const bool is_centred = affine.zero_point > kHighestUncentred;
  const int limit = is_centred ? 127 : 256;
  double chance = 0;
  for (const int sign : {1, -1}) {
    std::vector<double> one(limit + 1);
    double all = 0;
    for (const auto& [value, width, count] : bins) {
      const double steps = sign * (value / affine.scale + (is_centred ? 0 : affine.zero_point));
      if (steps <= limit) one[std::lround(std::max(steps, 0.0))] += count;
      all += count;
    }
    std::vector<double> two(limit + 1);
    for (int i = 0; i <= limit; ++i) {
      for (int j = 0; i + j <= limit; ++j) two[i + j] += one[i] * one[j] / (all * all);
    }
    double fitting = 0, up_to = 0;
    for (int i = 0; i <= limit; ++i) fitting += two[limit - i] * (up_to += two[i]);
    chance += 1 - fitting;
  }
  return chance;
}

/// A wider range for the input of some layers.
struct Widening {
  Sensitivity tensor;
  float headroom;
  /// What it is expected to save.
  double nanoseconds;

  double added_noise() const { return tensor.noise * (headroom * headroom - 1); }
};

std::vector<Widening> find_widenings(const Precisions& precisions, Calibration& calibration,
                                     const Forecast& forecast) {
  constexpr double kRareChance = 0.003, kChanceThatHalvesSpeed = 0.15;
  constexpr float kMostHeadroom = 3;
  std::vector<Widening> widenings;
  Precisions trial = precisions;
  for (size_t i = 0; i < trial.activations.size(); ++i) {
    double nanoseconds = 0;
    for (const size_t layer : precisions.placement->points[i].layers) {
      if (forecast.kernels[layer].starts_with("int8_short"))
        nanoseconds += forecast.nanoseconds[layer];
    }
    if (nanoseconds == 0 || !trial.activations[i].scales.empty()) continue;
    const std::vector<Histogram::Bin> bins = calibration.histogram(i).bins();
    const auto chance = [&] { return overflow_chance(bins, calibration.affine(trial, i)); };
    const double slowdown = std::min(chance() / kChanceThatHalvesSpeed, 1.0);
    float& headroom = trial.activations[i].headroom;
    while (headroom < kMostHeadroom && chance() > kRareChance) headroom += 0.125F;
    if (headroom > 1) widenings.push_back({{true, i}, headroom, nanoseconds * slowdown});
  }
  return widenings;
}

}  // namespace

bool spare_slow_layers(Precisions& precisions, Calibration& calibration, const Backend& target) {
  constexpr int kMostTries = 12;
  // The planner's figures are rough, so only a clear gain is worth a layer's place among integers.
  constexpr double kLeastGainShare = 0.01, kLeastGainNanoseconds = 20'000, kClearlyFaster = 0.8;
  const Placement& placement = *precisions.placement;
  const Forecast in_float(Edits(placement), target);
  if (in_float.total < kLeastGainNanoseconds) return false;
  Forecast present(calibration.edits(precisions), target);
  std::vector<double> gains = gains_of_float(present, in_float);
  const double least_gain = std::max(kLeastGainShare * present.total, kLeastGainNanoseconds);
  const int64_t before = precisions.int8_macs();
  for (int i = 0; i < kMostTries; ++i) {
    const std::span<double> run = best_run(gains);
    if (std::reduce(run.begin(), run.end()) < least_gain) break;
    Precisions trial = precisions;
    for (double& gain : run) {
      Precision& input = trial.activations[placement.layers[&gain - gains.data()].input];
      if (!input.is_fixed && input.bits != kFloatBits)
        input = {.bits = kFloatBits, .reason = "it is expected to be faster in float"};
      gain = -HUGE_VAL;
    }
    // A model that gains well stays an integer model, which other processors may like better.
    if (present.total < kClearlyFaster * in_float.total && !trial.is_mostly_int8()) continue;
    Forecast forecast(calibration.edits(trial), target);
    if (forecast.total > present.total - least_gain) continue;
    precisions = std::move(trial);
    present = std::move(forecast);
  }
  return precisions.int8_macs() != before;
}

void leave_headroom(Precisions& precisions, OutputErrors& errors, const Trials& trials,
                    const Backend& target) {
  constexpr double kSlightError = 0.04, kMostAddedShare = 0.2;
  const Forecast forecast(trials.calibration.edits(precisions), target);
  std::vector<Widening> widenings = find_widenings(precisions, trials.calibration, forecast);
  const double harm = errors.worst().harm();
  const double most = std::max(kSlightError * kSlightError, (1 + kMostAddedShare) * harm);
  const auto try_them = [&] {
    Precisions trial = precisions;
    for (const Widening& each : widenings) each.tensor.in(trial).headroom = each.headroom;
    OutputErrors found = trials.measure(trial);
    if (found.worst().harm() > most) return false;
    precisions = std::move(trial);
    errors = std::move(found);
    return true;
  };
  if (widenings.empty() || try_them()) return;

  std::vector<Sensitivity> tensors(widenings.size());
  std::ranges::transform(widenings, tensors.begin(), &Widening::tensor);
  trials.find_noises(tensors, precisions);
  for (size_t i = 0; i < tensors.size(); ++i) widenings[i].tensor = tensors[i];
  std::ranges::stable_sort(
      widenings, {}, [](const Widening& each) { return each.added_noise() / each.nanoseconds; });
  for (const double share : {1.0, 0.5, 0.25}) {
    double room = share * (most - harm);
    std::erase_if(widenings, [&](const Widening& each) {
      if (each.added_noise() > room) return true;
      room -= each.added_noise();
      return false;
    });
    if (widenings.empty() || try_them()) return;
  }
}

}  // namespace edgewise::quant
