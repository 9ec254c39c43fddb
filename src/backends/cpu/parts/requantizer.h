#pragma once

#include "backends/cpu/kernel.h"
#include "backends/cpu/parts/epilogue.h"
#include "ops/quantized.h"

namespace edgewise::cpu {

/// Turns the sums of a QLinear or QConv into its results.
class Requantizer {
 public:
  struct Results {
    /// The output and the residual must be channels-last.
    static Results read(StepReader& in);

    Rows output;
    std::optional<Rows> residual;
    Vector offsets;
    Vector factors;
  };

  /// The addresses of some output pixels, and of their residuals.
  struct Pixels {
    int64_t count;
    RowTable<void> outputs;
    RowTable<const void> residuals;
  };

  Requantizer(const Isa& isa, const Step& step, const Results& results);

  static double cycles(const Isa& isa, const Step& step);

  const int32_t* offsets(const Call& call) const { return results_.offsets.in<int32_t>(call); }
  /// Empty unless it suits those channels, which must be whole vectors. The output is left to the
  /// caller.
  std::optional<PlainRequantization> plain(const Call& call, const Range& channels) const;
  void find(const Call& call, const Range& range, Pixels& pixels) const;
  /// Finishes `rows` of `pixels`, and may overwrite `sums`, which start at the first of them.
  void finish(const Call& call, const Pixels& pixels, const Range& rows, const Range& channels,
              int32_t* sums, int64_t sums_stride) const;
  /// Finds and finishes any number of adjacent pixels.
  void finish(const Call& call, const Range& range, const Range& channels, int32_t* sums,
              int64_t sums_stride) const {
    for_each_block(range, kMaxRows, 1, [&](const Range& part) {
      Pixels pixels;
      find(call, part, pixels);
      finish(call, pixels, {0, part.count}, channels,
             sums + (part.first - range.first) * sums_stride, sums_stride);
    });
  }

 private:
  const IntegerMicrokernels& micro_;
  int lanes_;
  Results results_;
  int64_t channels_;
  Epilogue epilogue_;
  OutputStage output_;
  bool has_multipliers_;
  Addend addend_ = Addend::kNone;
  Affine residual_;
};

}  // namespace edgewise::cpu
