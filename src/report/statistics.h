#pragma once

#include <cstddef>
#include <vector>

namespace edgewise {

/// Where a set of timings lies. Percentiles interpolate between neighbours, as NumPy's do.
struct Summary {
  size_t count = 0;
  double min = 0;
  double p10 = 0;
  double p50 = 0;
  double p90 = 0;
  double max = 0;
  double mean = 0;
};

/// All zeros if there are no samples.
Summary summarize(std::vector<double> samples);

}  // namespace edgewise
