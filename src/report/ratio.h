// Whether one thing takes longer than another, from noisy timings.
#pragma once

#include <span>

namespace edgewise {

inline constexpr double kConfidence = 0.99;

/// The time of B over that of A, with a confidence interval. Too few samples leave the interval
/// open: from 0 to infinity.
struct Ratio {
  double estimate = 1;
  double low = 0;
  double high = 0;

  /// Whether the interval excludes 1, and the estimate is more than the fraction `floor` from it.
  bool is_a_difference(double floor) const;
};

// Both take trimmed means of logarithms (Yuen's method), so a few disturbed timings do no harm.

/// From at least one ratio, each measured independently of the others.
Ratio ratio_of_blocks(std::span<const double> ratios);

/// From two series of consecutive runs. Neighbouring runs share the machine's mood, so each series
/// is cut into a few stretches, and only their medians count as samples.
Ratio ratio_of_series(std::span<const double> a, std::span<const double> b);

}  // namespace edgewise
