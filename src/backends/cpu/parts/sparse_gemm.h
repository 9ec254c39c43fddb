#pragma once

#include "backends/cpu/parts/float_gemm.h"

namespace edgewise::cpu {

/// A FloatGemm that skips the zeros among its inputs, of which a ReLU leaves about half. Its
/// panels are wide, and are taken in slices that stay in the first-level cache.
class SparseGemm : public FloatGemm {
 public:
  static constexpr int64_t kPanelsForOneRow = 1;

  static bool computes(const Step& step);
  static std::vector<Candidate> propose(const Variant& variant, const Request& request);
  static Results read(StepReader& in);
  static double cycles(const Variant& variant, const Step& step);

  SparseGemm(const Variant& variant, const Step& step, const Results& results, const Ints& taps);

  int64_t scratch_bytes() const;
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): jobs know their GEMM's type.
  void run(const Call& call, const float* const* inputs, const Range& rows,
           const Range& panels) const;

 private:
  int64_t mask_bytes() const;

  int64_t most_rows_;
  Epilogue epilogue_;
  std::vector<Segment> slices_;
};

}  // namespace edgewise::cpu
