#pragma once

#include <cstring>

#include "backends/cpu/parts/weighted.h"

namespace edgewise::cpu {

/// Multiplies rows of inputs by the weights of a step, with its bias, residual and activation. The
/// kernels for Linear and Conv find those rows, and are templates over this class and its like.
///
/// In a variant with 16 bits, staging rounds the inputs. Tensors between steps stay float32.
class FloatGemm : public GemmShape {
 public:
  /// What inputs are addressed in.
  using Element = float;
  static constexpr int64_t kPanelsForOneRow = kRowPanels;

  /// Where the sums go, and what is added to them.
  struct Results {
    Rows output;
    std::optional<Rows> residual;
    Vector bias;
  };

  static bool computes(const Step& step) {
    return is_weighted(step, Op::kLinear) || is_weighted(step, Op::kConv);
  }
  static std::vector<Candidate> propose(const Variant& variant, const Request& request);
  /// Gives `candidate` the weights of `step` as the variant packs them. False if the step has to
  /// keep more bits than the variant has.
  static bool pack_weights(const Variant& variant, const Step& step, Candidate& candidate);
  /// The weights must be packed in the variant's panels, and the rest be channels-last.
  static Results read(StepReader& in);
  static double cycles(const Variant& variant, const Step& step);
  /// Those cycles, if all operands were in the first-level cache.
  static double arithmetic_cycles(const Variant& variant, const Step& step);
  /// The Elements that a pixel takes once it is staged, which is to say copied into scratch.
  static int64_t pixel_pitch(const Variant& variant, const Step& step) {
    const Shape& w = step.inputs[weighted::kWeights].shape();
    return w[0] * variant.words(w[2]);
  }
  static double stage_cycles(const Variant& variant, const Image& input, int64_t pixels);

  /// `taps` says how far from the start of a row of inputs each tap's pixel is.
  FloatGemm(const Variant& variant, const Step& step, const Results& results, const Ints& taps);

  /// What run() uses at the start of the scratch.
  static int64_t scratch_bytes() { return 0; }
  /// Whether adjacent channels can be read without staging.
  bool reads_in_place() const { return halves_ == nullptr; }
  void stage(float* to, const float* from, int64_t pixels, const Image& strides) const;
  /// Stages pixels of padding.
  void pad(float* to, int64_t pixels) const {
    std::memset(to, 0, bytes_of(pixels * groups() * group_pitch_));
  }
  void run(const Call& call, const float* const* inputs, const Range& rows,
           const Range& panels) const;

  /// Like run(), for the rows, `a`, `addend` and `c` of `block`. The last two start at the channel
  /// `first_channel`.
  void multiply(const Call& call, GemmArgs block, const Range& panels,
                int64_t first_channel = 0) const;

 protected:
  /// Lists some rows of the output and of the residual. Gives the latter, or null if there is none.
  const float* const* point_at_results(const Call& call, const Range& rows,
                                       RowTable<float>& outputs,
                                       RowTable<const float>& residuals) const;

  const float* weights(const Call& call, int64_t panel) const {
    return call.operand(weighted::kWeights) + panel * gemm_.panel_floats();
  }
  const float* bias(const Call& call) const { return results_.bias.in(call); }

 private:
  const HalfMicrokernels* halves_;
  int64_t group_pitch_;
  Results results_;
  PanelGemm gemm_;
};

}  // namespace edgewise::cpu
