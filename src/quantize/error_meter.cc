#include "quantize/error_meter.h"

#include <cmath>

namespace edgewise::quant {
namespace {

/// From 200 dB to -200 dB.
constexpr double kLeastRatio = 1e-20;
constexpr double kMostRatio = 1e20;

}  // namespace

void NoiseMeter::add(const Tensor& exact, const Tensor& actual) {
  const auto count = [&](double expected, double found) {
    constexpr double kMasked = 1e30;
    if (!(std::abs(expected) < kMasked)) return;
    signal_ += expected * expected;
    noise_ += (found - expected) * (found - expected);
  };
  if (exact.dtype() == DType::kFloat32) {
    const std::span<const float> expected = floats_of(exact), found = floats_of(actual);
    for (size_t i = 0; i < expected.size(); ++i) count(expected[i], found[i]);
  } else {
    for (int64_t i = 0; i < exact.count(); ++i) count(exact.get(i), actual.get(i));
  }
}

double NoiseMeter::ratio() const {
  if (noise_ == 0) return 0;
  return noise_ / signal_ < kMostRatio ? noise_ / signal_ : kMostRatio;
}

double NoiseMeter::sqnr_db(double ratio) { return -10 * std::log10(std::max(ratio, kLeastRatio)); }

OutputMeter::OutputMeter(const Graph& graph, const Workbench& bench, int64_t samples)
    : bench_(bench), chosen_(bench.samples.spread(samples)) {
  Runner runner(graph, bench);
  bench.for_samples("running the float model", chosen_, [&](auto inputs) {
    std::vector<Tensor>& kept = exact_.emplace_back();
    for (const Tensor& output : runner.run(inputs)) kept.push_back(output.copy());
  });
}

double OutputMeter::noise(const Graph& quantized, int64_t samples) const {
  Runner runner(quantized, bench_);
  std::vector<NoiseMeter> meters(quantized.outputs.size());
  for (int64_t i = 0; i < std::min(samples, std::ssize(chosen_)); ++i) {
    const std::span<const Tensor> outputs = runner.run(bench_.samples.read(chosen_[i]));
    for (size_t j = 0; j < meters.size(); ++j) meters[j].add(exact_[i][j], outputs[j]);
  }
  double worst = 0;
  for (const NoiseMeter& meter : meters) worst = std::max(worst, meter.ratio());
  return worst;
}

}  // namespace edgewise::quant
