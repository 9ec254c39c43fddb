#pragma once

#include "backends/cpu/parts/integer_product.h"

namespace edgewise::cpu {

/// An IntegerProduct that sums in 16 bits where that is exact; see integer/short_sums.h.
class ShortProduct : public ProductShape {
 public:
  using Element = uint8_t;
  using Results = Rescaler::Results;

  static bool computes(const Step& step, bool is_linear);
  static std::vector<Candidate> propose(const Variant& variant, const Request& request);
  static std::optional<Results> read(const Variant& variant, const Step& step);
  static double cycles(const Variant& variant, const Step& step);
  static int64_t pixel_pitch(const Variant& /*variant*/, const Step& step) {
    return step.inputs[qweighted::kInput].shape()[1];
  }
  static double stage_cycles(const Variant& variant, const Image& input, int64_t pixels) {
    return IntegerProduct::stage_cycles(variant, input, pixels);
  }

  ShortProduct(const Variant& variant, const Step& step, const Results& results, const Ints& taps);

  int64_t scratch_bytes() const { return scratch_.end; }
  static bool reads_in_place() { return true; }
  void stage(uint8_t* to, const uint8_t* from, int64_t pixels, const Image& strides) const;
  void pad(uint8_t* to, int64_t pixels) const {
    std::fill_n(to, pixels * group_inputs(), zero_point_);
  }
  void run(const Call& call, const uint8_t* const* inputs, const Range& rows,
           const Range& panels) const;

 private:
  using Blocks = InlineVector<ShortInputs, kMaxRows / kRowsInSums>;

  /// Where each part of the scratch starts. The sums are first.
  struct Scratch {
    Scratch(int64_t rows, int64_t octets);
    int64_t blocks, offsets, row_terms, flags, panel, packed, end;
    int64_t excess;  ///< Or else widened inputs.
  };

  /// Empty if the inputs are too large.
  Blocks pack(std::byte* scratch, const uint8_t* const* inputs, int64_t rows) const;
  void run_short(const Call& call, const Blocks& blocks, const Rescaler::Pixels& pixels,
                 const Range& panels) const;
  void widen(std::byte* scratch, const uint8_t* const* inputs, int64_t rows) const;
  void run_widened(const Call& call, const Rescaler::Pixels& pixels, const Range& panels) const;
  int64_t panel_bytes() const { return octets_ * kOctet * kShortColumns; }

  const Isa& isa_;
  uint8_t zero_point_;
  int64_t octets_;
  Scratch scratch_;
  std::vector<Segment> segments_;
  Rescaler rescaler_;
};

/// Adds the kernel named like "int8_short_linear".
template <typename JobClass>
void add_short_kernel(Kernels& kernels, std::string_view name, const Isa& isa) {
  if (!isa.sums_shorts) return;
  constexpr int kForWeightsAndProducts = 5;
  kernels.push_back(make_kernel<JobClass>(fmt::format("int8_short_{}", name),
                                          {.isa = isa,
                                           .vectors = kShortColumns / isa.lanes,
                                           .spare_registers = kForWeightsAndProducts}));
}

}  // namespace edgewise::cpu
