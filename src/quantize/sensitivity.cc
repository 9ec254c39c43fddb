#include "quantize/sensitivity.h"

namespace edgewise::quant {
namespace {

/// The work that all measurements of a search may take.
constexpr int64_t kMostMacs = 800'000'000'000;
/// Under this much work, they are made on all held-out samples.
constexpr int64_t kFewMacs = 50'000'000'000;
constexpr int64_t kMostMeasurements = 64;
/// So few tensors are measured one by one. More start in half as many runs.
constexpr int64_t kFewTensors = 24;
/// A run with less of the noise holds no tensor that is worth more bits.
constexpr double kQuietShare = 0.03;

}  // namespace

double Trials::noise_of(std::span<const Sensitivity> tensors, const Precisions& precisions) const {
  const Placement& placement = *precisions.placement;
  Precisions alone(placement, kFloatBits, kFloatBits);
  for (const Sensitivity& tensor : tensors) {
    tensor.in(alone) = tensor.in(precisions);
    tensor.in(alone).is_fixed = true;
  }
  const int64_t macs =
      placement.macs * std::min<int64_t>(std::ssize(placement.points), kMostMeasurements);
  const int64_t samples = std::max(std::clamp<int64_t>(kMostMacs / macs, 1, 8), kFewMacs / macs);
  return meter.measure(*calibration.runner(alone, Fidelity::kValues), samples).worst().harm();
}

void Trials::find_noises(std::span<Sensitivity> tensors, const Precisions& precisions) const {
  const int64_t count = std::ssize(tensors),
                first_runs = count <= kFewTensors ? count : kFewTensors / 2;
  const int64_t most = count <= kFewTensors ? count : kMostMeasurements;
  std::multimap<double, std::span<Sensitivity>, std::greater<>> divisible;  // By their noise.
  int64_t measured = 0;
  const auto measure_run = [&](std::span<Sensitivity> run) {
    const double noise = noise_of(run, precisions);
    for (Sensitivity& tensor : run) tensor.noise = noise / std::ssize(run);
    if (run.size() > 1) divisible.emplace(noise, run);
    context.progress("finding fragile layers", ++measured, most);
    return noise;
  };
  // A ruinous tensor must not make those that are merely fragile look quiet.
  constexpr double kMostCounted = 0.01;
  double total = 0;
  for (int64_t i = 0; i < first_runs; ++i) {
    const int64_t start = i * count / first_runs, end = (i + 1) * count / first_runs;
    total += std::min(measure_run(tensors.subspan(start, end - start)), kMostCounted);
  }
  while (measured + 2 <= most && !divisible.empty() &&
         divisible.begin()->first > kQuietShare * total) {
    const std::span<Sensitivity> run = divisible.extract(divisible.begin()).mapped();
    measure_run(run.first(run.size() / 2));
    measure_run(run.subspan(run.size() / 2));
  }
}

}  // namespace edgewise::quant
