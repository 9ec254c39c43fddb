#pragma once

#include "backends/cpu/parts/qgemm.h"

namespace edgewise::cpu {

/// A QGemm that accumulates in 16 bits where that is exact; see integer/acc16.h. Where it is not,
/// it widens the inputs and multiplies as its base does.
class Acc16QGemm : public QGemm {
 public:
  static bool computes(const Step& step);
  static std::vector<Candidate> propose(const Variant& variant, const Request& request);
  static Results read(StepReader& in);
  static double cycles(const Variant& variant, const Step& step);
  static int64_t pixel_pitch(const Variant& /*variant*/, const Step& step) {
    return step.inputs[qweighted::kInput].shape()[1];
  }

  Acc16QGemm(const Variant& variant, const Step& step, const Results& results, const Ints& taps);

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): jobs know their GEMM's type.
  int64_t scratch_bytes() const { return parts_.end; }
  static bool reads_in_place() { return true; }
  void stage(uint8_t* to, const uint8_t* from, int64_t pixels, const Image& strides) const;
  void pad(uint8_t* to, int64_t pixels) const {
    std::fill_n(to, pixels * group_inputs(), padding_);
  }
  void run(const Call& call, const uint8_t* const* inputs, const Range& rows,
           const Range& panels) const;
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

 private:
  using Blocks = InlineVector<Acc16Inputs, kMaxRows / kRowsInSums>;

  /// Where each part of the scratch starts. The sums are first.
  struct ScratchParts {
    ScratchParts(int64_t rows, int64_t octets);
    int64_t blocks, offsets, row_terms, flags, panel, packed, end;
    int64_t excess;  ///< Or else widened inputs.
  };

  /// Empty if the inputs are too large.
  Blocks pack(const Scratch& scratch, const uint8_t* const* inputs, int64_t rows) const;
  void run_acc16(const Call& call, const Blocks& blocks, const Requantizer::Pixels& pixels,
                 const Range& panels) const;
  void widen(const Scratch& scratch, const uint8_t* const* inputs, int64_t rows) const;
  void run_widened(const Call& call, const Requantizer::Pixels& pixels, const Range& panels) const;

  int64_t octets_;
  ScratchParts parts_;
  std::vector<Segment> octet_segments_;
};

}  // namespace edgewise::cpu
