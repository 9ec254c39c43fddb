#include <algorithm>
#include <cmath>
#include <numeric>

#include "edgewise/profile.h"

namespace edgewise {

Summary summarize(std::vector<double> samples) {
  if (samples.empty()) return {};
  std::ranges::sort(samples);
  const auto at = [&](double fraction) {
    const double position = fraction * (samples.size() - 1);
    return std::lerp(samples[static_cast<size_t>(position)],
                     samples[static_cast<size_t>(std::ceil(position))],
                     position - std::floor(position));
  };
  const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / samples.size();
  return {samples.size(), samples.front(), at(0.1), at(0.5), at(0.9), samples.back(), mean};
}

}  // namespace edgewise
