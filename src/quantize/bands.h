// Finds the parts of an output whose errors its larger values would hide, such as scores beside
// coordinates in pixels.
#pragma once

#include "quantize/output_channels.h"

namespace edgewise::quant {

/// Exact values this large are a mask's, and count for no error.
inline constexpr double kMaskedValue = 1e30;

/// Channels that vary about as much as each other, and far less than the output as a whole.
struct Band {
  std::vector<int64_t> elements;
  /// The sum of their signal_power() in an average sample.
  double power = 0;
};

/// The sum of the squares of `count` values, except that a constant offset is signal only up to
/// about three standard deviations, so that it hides no loss of what varies.
double signal_power(double count, double sum, double squares);

/// Watches one output of the float model over some samples.
class BandFinder {
 public:
  explicit BandFinder(OutputChannels channels)
      : channels_(std::move(channels)), values_(channels_.kinds.size()) {}

  void add(const Tensor& output);
  /// Most outputs have none.
  std::vector<Band> bands() const;

 private:
  struct Values {
    double count = 0;
    double nonzero = 0;
    double sum = 0;
    double magnitudes = 0;
    double squares = 0;
    bool are_shares = true;  ///< All are between 0 and 1.

    void add(const Values& more);
    double rms() const;
    double deviation() const;
    bool is_idle() const;
  };

  static double widest_spread(std::vector<Values> quantities);

  OutputChannels channels_;
  std::vector<Values> values_;  ///< For each channel.
  double samples_ = 0;
};

}  // namespace edgewise::quant
