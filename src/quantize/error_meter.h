// Measures how far a quantized graph is from the float one.
#pragma once

#include "quantize/output_groups.h"
#include "quantize/runner.h"
#include "quantize/subject.h"

namespace edgewise::quant {

/// Compares a tensor with its exact version, over any number of samples.
class NoiseMeter {
 public:
  /// Labels are class numbers or truth values, which are either right or wrong.
  explicit NoiseMeter(bool holds_labels = false) : holds_labels_(holds_labels) {}

  /// Elements whose exact value is not finite, or is a mask's, do not count. A tensor of another
  /// shape is as wrong as zeros would be.
  void add(const Tensor& exact, const Tensor& actual);
  /// Counts only the elements of `actual` that are NaN or infinite.
  void add_non_finite(const Tensor& exact, const Tensor& actual);

  /// The power of the error as a share of Statistics::signal_power(). It is finite. For labels it
  /// is the square of the share that are wrong, of those that are not 0 in both tensors.
  double harm() const;
  /// Against the whole power of the signal. It is finite: no error at all is 200 dB.
  double sqnr_db() const;

  /// The sum of the squared errors.
  double noise() const { return noise_; }
  /// False if an element is NaN or infinite where the exact one is not.
  bool is_finite() const;
  /// False if all exact elements are 0 or do not count.
  bool has_signal() const { return signal().squares > 0; }

 private:
  void add(double exact, double actual);
  /// Where all values look like a mask's, none is.
  const Statistics& signal() const { return exact_.count > 0 ? exact_ : masks_; }

  bool holds_labels_;
  Statistics exact_;
  Statistics masks_;
  double noise_ = 0;
};

/// How far an output of a quantized model is from the float model's.
struct OutputError {
  std::string name;
  NoiseMeter whole;
  /// The harm to the worst of its groups.
  double group_harm = 0;

  double harm() const { return std::max(whole.harm(), group_harm); }
  /// Of the whole or of the worst group, whichever is less.
  double sqnr_db() const;
};

struct OutputErrors {
  std::vector<OutputError> outputs;

  const OutputError& worst() const {
    return *std::ranges::max_element(outputs, {}, &OutputError::harm);
  }
};

/// The float model's outputs for the held-out samples, against which quantized versions are
/// measured. After those comes silence, whose outputs need only be finite where the float model's
/// are.
class OutputMeter {
 public:
  /// Throws if a sample makes all of an output NaN.
  OutputMeter(const Subject& subject, const Placement& placement, const Context& context);

  /// On at most `samples` of them. The sample that does the most harm goes to the front, so that
  /// later and shorter measurements see it too.
  OutputErrors measure(Runner& quantized, int64_t samples = INT64_MAX);

 private:
  struct Reference {
    std::optional<int64_t> sample;  ///< Empty for silence.
    std::vector<Tensor> outputs;
  };

  std::vector<Tensor> inputs(std::optional<int64_t> sample) const;

  const Context& context_;
  OutputErrors empty_;
  std::vector<OutputGroups> groups_;  ///< For each output.
  std::vector<Reference> references_;
};

}  // namespace edgewise::quant
