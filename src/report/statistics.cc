#include "report/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace edgewise {
namespace {

double quantile(const std::vector<double>& sorted, double fraction) {
  const double position = fraction * (sorted.size() - 1);
  const auto below = static_cast<size_t>(position);
  const size_t above = std::min(below + 1, sorted.size() - 1);
  return std::lerp(sorted[below], sorted[above], position - below);
}

}  // namespace

Summary summarize(std::vector<double> samples) {
  if (samples.empty()) return {};
  std::sort(samples.begin(), samples.end());
  return {.count = samples.size(),
          .min = samples.front(),
          .p10 = quantile(samples, 0.1),
          .p50 = quantile(samples, 0.5),
          .p90 = quantile(samples, 0.9),
          .max = samples.back(),
          .mean = std::accumulate(samples.begin(), samples.end(), 0.0) / samples.size()};
}

}  // namespace edgewise
