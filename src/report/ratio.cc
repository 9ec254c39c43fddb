// Whether one thing takes longer than another, from noisy timings.
#include <cmath>
#include <numeric>

#include "base/stopwatch.h"
#include "report/comparison.h"

namespace edgewise {
namespace {

constexpr size_t kStretches = 10;
constexpr double kShortestTime = 1e-9;

/// Student's t for kConfidence, on both sides.
double t_quantile(double freedom) {
  constexpr double kTable[] = {63.657, 9.925, 5.841, 4.604, 4.032, 3.707, 3.499, 3.355, 3.250};
  if (freedom < 10) return kTable[std::max(static_cast<int>(freedom), 1) - 1];
  return 2.576 + 4.92 / freedom + 9.9 / (freedom * freedom);
}

struct LogMean {
  double mean = 0;
  double variance = INFINITY;  // Of the mean.
  double freedom = 0;
};

/// Leaves out the lowest and the highest fifth.
LogMean trimmed_log_mean(std::span<const double> values) {
  std::vector<double> logs;
  for (const double value : values) logs.push_back(std::log(std::max(value, kShortestTime)));
  std::ranges::sort(logs);
  const size_t cut = logs.size() / 5;
  const auto kept = static_cast<double>(logs.size() - 2 * cut);
  const double mean = std::accumulate(logs.begin() + cut, logs.end() - cut, 0.0) / kept;
  if (kept < 2) return {mean};

  const double least = logs[cut], most = logs[logs.size() - 1 - cut];
  for (double& log : logs) log = std::clamp(log, least, most);
  const double centre = std::accumulate(logs.begin(), logs.end(), 0.0) / logs.size();
  double squares = 0;
  for (const double log : logs) squares += (log - centre) * (log - centre);
  return {mean, squares / (kept * (kept - 1)), kept - 1};
}

Ratio to_ratio(const LogMean& log) {
  const double margin = t_quantile(log.freedom) * std::sqrt(log.variance);
  return {std::exp(log.mean), std::exp(log.mean - margin), std::exp(log.mean + margin)};
}

LogMean of_stretches(std::span<const double> series) {
  const size_t count = std::min(series.size(), kStretches);
  std::vector<double> medians(count);
  for (size_t i = 0; i < count; ++i) {
    medians[i] = median({series.begin() + i * series.size() / count,
                         series.begin() + (i + 1) * series.size() / count});
  }
  return trimmed_log_mean(medians);
}

}  // namespace

bool Ratio::is_a_difference(double floor) const {
  return (low > 1 && estimate > 1 + floor) || (high < 1 && estimate < 1 / (1 + floor));
}

Ratio ratio_of_blocks(std::span<const double> ratios) { return to_ratio(trimmed_log_mean(ratios)); }

Ratio ratio_of_series(std::span<const double> a, std::span<const double> b) {
  const LogMean x = of_stretches(a), y = of_stretches(b);
  return to_ratio({y.mean - x.mean, x.variance + y.variance, std::min(x.freedom, y.freedom)});
}

}  // namespace edgewise
