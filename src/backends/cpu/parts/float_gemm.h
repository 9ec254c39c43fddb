#pragma once

#include "backends/cpu/parts/weighted.h"

namespace edgewise::cpu {

/// The product of rows of inputs and the weights of a step, with its bias, residual and activation.
/// The kernels for Linear and Conv find those rows, and are templates over this class.
class FloatGemm : public GemmShape {
 public:
  /// What inputs are addressed in.
  using Element = float;

  /// Where the sums go, and what is added to them.
  struct Results {
    Rows output;
    std::optional<Rows> residual;
    Vector bias;
  };

  static bool computes(const Step& step, bool is_linear) {
    return is_weighted(step, is_linear ? Op::kLinear : Op::kConv);
  }
  static std::vector<Candidate> propose(const Variant& variant, const Request& request);
  /// Empty unless the weights are packed in the variant's panels and the rest is channels-last.
  static std::optional<Results> read(const Variant& variant, const Step& step);
  static double cycles(const Variant& variant, const Step& step);
  /// Those cycles, if all operands were in the first-level cache.
  static double arithmetic_cycles(const Variant& variant, const Step& step);
  /// The Elements that a pixel takes once it is staged, which is to say copied into scratch.
  static int64_t pixel_pitch(const Variant& variant, const Step& step);
  static double stage_cycles(const Variant& variant, const Image& input, int64_t pixels);

  /// `taps` says how far from the start of a row of inputs each tap's pixel is.
  FloatGemm(const Variant& variant, const Step& step, const Results& results, const Ints& taps);

  /// What run() uses at the start of the scratch.
  static int64_t scratch_bytes() { return 0; }
  /// Whether adjacent channels can be read without staging.
  static bool reads_in_place() { return true; }
  void stage(float* to, const float* from, int64_t pixels, const Image& strides) const;
  /// Stages pixels of padding.
  void pad(float* to, int64_t pixels) const {
    std::fill_n(to, pixels * groups() * group_inputs(), 0.0F);
  }
  void run(const Call& call, const float* const* inputs, const Range& rows,
           const Range& panels) const;

  struct Operands {
    int64_t rows;
    const float* const* inputs;
    float* const* outputs;
    const float* const* addends;  ///< May be null.
  };
  /// Like run(), for outputs and addends whose rows start at the channel `first_channel`.
  void multiply(const Call& call, const Operands& operands, const Range& panels,
                int64_t first_channel = 0) const;

 protected:
  /// The addresses of some rows of the output and the residual.
  class Destination {
   public:
    Destination(const FloatGemm& product, const Call& call, const Range& rows);
    float* const* outputs() const { return outputs_.data(); }
    const float* const* addends() const { return adds_ ? residuals_.data() : nullptr; }

   private:
    bool adds_;
    RowTable<float> outputs_;
    RowTable<const float> residuals_;
  };

  const float* weights(const Call& call, int64_t panel) const {
    return call.operand(weighted::kWeights) + panel * gemm_.panel_floats();
  }
  const float* bias(const Call& call) const { return results_.bias.in(call); }

 private:
  const Isa& isa_;
  Results results_;
  PanelGemm gemm_;
};

}  // namespace edgewise::cpu
