// Observes an activation, and chooses its range.
#pragma once

#include "edgewise/quantize.h"
#include "ops/quantized.h"

namespace edgewise::quant {

/// An interval that holds 0.
struct Range {
  double low = 0;
  double high = 0;
};

/// Counts floats by their leading 16 bits. Each bin is under 1% wide, so no range need be known in
/// advance, an outlier costs the other values no resolution, and the order of samples is no matter.
class Histogram {
 public:
  struct Bin {
    double value;  ///< Its middle.
    double width;
    double count;
  };

  /// False, and nothing is added, if a value is not finite.
  bool add(std::span<const float> values);

  /// Exact.
  Range extent() const { return extent_; }
  /// Those that are not empty, in ascending order.
  std::vector<Bin> bins() const;
  double share_outside(Range range) const;

 private:
  std::vector<uint64_t> counts_ = std::vector<uint64_t>(1 << 16);
  Range extent_;
};

Range choose_range(const Histogram& histogram, int bits, RangeMethod method, double percentile);

/// Maps `range` to the unsigned integers of `bits`, with 0 exact. The scale is never 0.
Affine affine_for(Range range, int bits);

/// The values that `affine` rounds without saturating.
Range range_of(const Affine& affine, int bits);

}  // namespace edgewise::quant
