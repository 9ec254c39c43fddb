#pragma once

#include "edgewise/quantize.h"
#include "ops/quantized.h"
#include "quantize/histogram.h"

namespace edgewise::quant {

Range choose_range(const Histogram& histogram, int bits, RangeMethod method, double percentile);

/// Maps `range` to the unsigned integers of `bits`, with 0 exact. The scale is never 0.
Affine affine_for(Range range, int bits);

/// The values that `affine` rounds without saturating.
Range range_of(const Affine& affine, int bits);

}  // namespace edgewise::quant
