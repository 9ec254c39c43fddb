#pragma once

#include "backends/cpu/parts/qgemm.h"

namespace edgewise::cpu {

/// An QGemm that sums in 16 bits where that is exact; see integer/acc16.h.
class Acc16QGemm : public GemmShape {
 public:
  using Element = uint8_t;
  using Results = Requantizer::Results;

  static bool computes(const Step& step, bool is_linear);
  static std::vector<Candidate> propose(const Variant& variant, const Request& request);
  static std::optional<Results> read(const Variant& variant, const Step& step);
  static double cycles(const Variant& variant, const Step& step);
  static int64_t pixel_pitch(const Variant& /*variant*/, const Step& step) {
    return step.inputs[qweighted::kInput].shape()[1];
  }
  static double stage_cycles(const Variant& variant, const Image& input, int64_t pixels) {
    return QGemm::stage_cycles(variant, input, pixels);
  }

  Acc16QGemm(const Variant& variant, const Step& step, const Results& results, const Ints& taps);

  int64_t scratch_bytes() const { return scratch_.end; }
  static bool reads_in_place() { return true; }
  void stage(uint8_t* to, const uint8_t* from, int64_t pixels, const Image& strides) const;
  void pad(uint8_t* to, int64_t pixels) const {
    std::fill_n(to, pixels * group_inputs(), zero_point_);
  }
  void run(const Call& call, const uint8_t* const* inputs, const Range& rows,
           const Range& panels) const;

 private:
  using Blocks = InlineVector<Acc16Inputs, kMaxRows / kRowsInSums>;

  /// Where each part of the scratch starts. The sums are first.
  struct Scratch {
    Scratch(int64_t rows, int64_t octets);
    int64_t blocks, offsets, row_terms, flags, panel, packed, end;
    int64_t excess;  ///< Or else widened inputs.
  };

  /// Empty if the inputs are too large.
  Blocks pack(std::byte* scratch, const uint8_t* const* inputs, int64_t rows) const;
  void run_acc16(const Call& call, const Blocks& blocks, const Requantizer::Pixels& pixels,
                 const Range& panels) const;
  void widen(std::byte* scratch, const uint8_t* const* inputs, int64_t rows) const;
  void run_widened(const Call& call, const Requantizer::Pixels& pixels, const Range& panels) const;
  int64_t panel_bytes() const { return octets_ * kOctet * kAcc16Columns; }

  const Isa& isa_;
  uint8_t zero_point_;
  int64_t octets_;
  Scratch scratch_;
  std::vector<Segment> segments_;
  Requantizer requantizer_;
};

/// Adds the kernel named like "int8_short_linear".
template <typename JobClass>
void add_short_kernel(Kernels& kernels, std::string_view name, const Isa& isa) {
  if (!isa.has_acc16) return;
  constexpr int kForWeightsAndProducts = 5;
  kernels.push_back(make_kernel<JobClass>(fmt::format("int8_short_{}", name),
                                          {.isa = isa,
                                           .vectors = kAcc16Columns / isa.lanes,
                                           .spare_registers = kForWeightsAndProducts}));
}

}  // namespace edgewise::cpu
