#pragma once

#include "quantize/runner.h"

namespace edgewise::quant {

/// Compares a tensor with its exact version, over any number of samples.
class NoiseMeter {
 public:
  /// Elements whose exact value is not finite, or is a mask's, do not count.
  void add(const Tensor& exact, const Tensor& actual);

  /// The power of the error as a share of the signal's. It is finite.
  double ratio() const;
  double sqnr_db() const { return sqnr_db(ratio()); }
  static double sqnr_db(double ratio);

 private:
  double signal_ = 0;
  double noise_ = 0;
};

/// The float model's outputs for a few samples, against which quantized versions are measured.
class OutputMeter {
 public:
  OutputMeter(const Graph& graph, const Workbench& bench, int64_t samples);

  /// The noise ratio of the worst output, on the first `samples` of those kept.
  double noise(const Graph& quantized, int64_t samples) const;
  double noise(const Graph& quantized) const { return noise(quantized, std::ssize(chosen_)); }

 private:
  const Workbench& bench_;
  std::vector<int64_t> chosen_;
  std::vector<std::vector<Tensor>> exact_;
};

}  // namespace edgewise::quant
