#pragma once

#include "edgewise/quantize.h"
#include "quantize/histogram.h"
#include "quantize/moments.h"
#include "quantize/runner.h"
#include "quantize/sites.h"

namespace edgewise::quant {

/// What the samples showed. Its size does not depend on their number.
struct Calibration {
  std::vector<Histogram> histograms;  ///< For each site.
  std::vector<PatchMoments> moments;  ///< For each layer.
};

/// Runs every calibration sample through the float graph once.
Calibration calibrate(const Graph& graph, const Sites& sites, const Workbench& bench,
                      const QuantizeOptions& options);

}  // namespace edgewise::quant
