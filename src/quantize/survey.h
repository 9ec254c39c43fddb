// Looks over the samples before any of them is run.
#pragma once

#include "edgewise/quantize.h"
#include "quantize/samples.h"

namespace edgewise::quant {

struct Survey {
  /// The samples that ranges, factors and roundings come from.
  std::vector<int64_t> calibration;
  /// The samples that every error is measured on. None of them is in `calibration`, or equals one
  /// that is.
  std::vector<int64_t> held_out;
  /// Those of `calibration` that are neither blank nor outliers.
  std::vector<int64_t> ordinary;
  std::vector<InputReport> inputs;
  /// A sentence on a sample whose values dwarf the others', if there is one.
  std::string outlier;
};

/// Throws if too few samples are left to calibrate and to check on. `on_notice` must be set.
Survey survey_samples(const Samples& samples, const NoticeHandler& on_notice);

/// At most `count` of `samples`, spread evenly, since lists are often sorted by class.
std::vector<int64_t> spread(std::span<const int64_t> samples, int64_t count);

}  // namespace edgewise::quant
