#pragma once

#include "backends/cpu/parts/requantizer.h"
#include "backends/cpu/parts/weighted.h"

namespace edgewise::cpu {

/// Widened inputs take a multiply and an add, which get in each other's way.
inline constexpr double kWidenedSlowdown = 1.2;

/// The sums of this many rows stay in the first-level cache.
inline constexpr int64_t kRowsInSums = 64;

/// As [group][panel][tap][inputs, `group` at a time][column][input of those].
Operand packed_in_groups(Operand weights, int64_t width, int64_t group);

/// Segments for `taps` that are `pitch` bytes long and `depth` deep each. Neighbours make one.
std::vector<Segment> merged_segments(const Ints& taps, int64_t pitch, int64_t depth);

/// FloatGemm's counterpart for QLinear and QConv. Staged inputs are in the instruction set's
/// DotForm, with each group's channels padded to whole groups of that form.
class QGemm : public GemmShape {
 public:
  using Element = uint8_t;
  using Results = Requantizer::Results;

  static bool computes(const Step& step) {
    return is_weighted(step, Op::kQLinear) || is_weighted(step, Op::kQConv);
  }
  static std::vector<Candidate> propose(const Variant& variant, const Request& request);
  static Results read(StepReader& in);
  static double cycles(const Variant& variant, const Step& step);
  static int64_t pixel_pitch(const Variant& variant, const Step& step);
  static double stage_cycles(const Variant& variant, const Image& input, int64_t pixels);

  QGemm(const Variant& variant, const Step& step, const Results& results, const Ints& taps);

  int64_t scratch_bytes() const { return kRowsInSums * width_ * int64_t{sizeof(int32_t)}; }
  bool reads_in_place() const {
    return form_.input_bytes == 1 && form_.flip == 0 && group_pitch_ == group_inputs();
  }
  void stage(uint8_t* to, const uint8_t* from, int64_t pixels, const Image& strides) const;
  void pad(uint8_t* to, int64_t pixels) const;
  void run(const Call& call, const uint8_t* const* inputs, const Range& rows,
           const Range& panels) const;

 protected:
  const int8_t* weights(const Call& call, int64_t panel) const {
    return call.operand<int8_t>(qweighted::kWeights) + panel * panel_bytes_;
  }
  /// Computes and finishes one panel for all of `pixels`, and fetches the next. `b` is the panel's
  /// weights, and it and the inputs are in the DotForm.
  void multiply(const Call& call, const Requantizer::Pixels& pixels, int64_t panel,
                const uint8_t* const* inputs, std::span<const Segment> segments,
                const int8_t* b) const;

  int64_t panel_bytes_;
  uint8_t padding_;
  Requantizer requantizer_;

 private:
  DotForm form_;
  int64_t height_;
  int64_t group_pitch_;
  std::vector<Segment> segments_;
};

}  // namespace edgewise::cpu
