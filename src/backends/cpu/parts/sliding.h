#pragma once

#include "backends/cpu/parts/weighted.h"

namespace edgewise::cpu {

/// Where the taps of a depthwise convolution or a pool lie, in the form that microkernels want.
class Sliding {
 public:
  /// Whether `step` is on images, and small enough for tables of its taps.
  static bool suits(const Step& step);
  static Slides slides_of(const Step& step);
  /// The index in kSlideShapes that suits `x` best.
  static int shape_of(const Slide& x, Fold fold);
  static bool is_depthwise(const Step& conv);
  /// As [vector of channels][tap][lane].
  static Operand packed_weights(const Isa& isa, const Step& conv);
  /// `operations` are those on each result, beside the taps.
  static double cycles(const Isa& isa, const Step& step, Fold fold, double operations);

  Sliding(const Step& step, const Image& input, int shape_index);
  Sliding(const Sliding&) = delete;
  Sliding& operator=(const Sliding&) = delete;

  /// The index in kSlideShapes.
  int shape() const { return shape_; }
  int64_t taps() const { return slides_.y.size * slides_.x.size; }
  int64_t column_stride() const { return input_.pixel_stride * column_step(); }
  const std::vector<TapRun>& runs() const { return runs_; }

  struct Row {
    int64_t input_offset;
    Range runs_inside;
  };
  Row row(int64_t item, int64_t y) const;

 private:
  /// Input pixels from one column of the microkernel to the next.
  int64_t column_step() const { return slides_.x.stride / kSlideShapes[shape_].stride; }

  Image input_;
  Slides slides_;
  int shape_;
  int64_t runs_per_row_;
  std::vector<uint32_t> masks_;
  std::vector<TapRun> runs_;
};

}  // namespace edgewise::cpu
