#pragma once

#include "backends/cpu/parts/weighted.h"

namespace edgewise::cpu {

/// Where the taps of a depthwise convolution or a pool lie, in the form that microkernels want.
class SlidingWindow {
 public:
  /// Whether `step` is on images, and small enough for tables of its taps.
  static bool suits(const Step& step);
  /// The index in kWindowShapes that suits `x` best.
  static int shape_of(const Slide& x, Fold fold);
  static bool is_depthwise(const Step& conv);
  /// As [vector of channels][tap][lane].
  static Operand packed_weights(const Isa& isa, const Step& conv);
  /// `operations` are those on each result, beside the taps.
  static double cycles(const Isa& isa, const Step& step, Fold fold, double operations);

  SlidingWindow(const Step& step, const Image& input, int shape_index);
  SlidingWindow(const SlidingWindow&) = delete;
  SlidingWindow& operator=(const SlidingWindow&) = delete;

  /// The index in kWindowShapes.
  int shape() const { return shape_; }
  int64_t taps() const { return window_.taps(); }
  int64_t column_stride() const { return input_.pixel_stride * column_step(); }
  const std::vector<TapRun>& runs() const { return runs_; }

  struct Row {
    int64_t input_offset;
    Range runs_inside;
  };
  Row row(int64_t item, int64_t y) const;

 private:
  /// Input pixels from one column of the microkernel to the next.
  int64_t column_step() const { return window_.x.stride / kWindowShapes[shape_].stride; }

  Image input_;
  Window2d window_;
  int shape_;
  int64_t runs_per_row_;
  std::vector<uint32_t> masks_;
  std::vector<TapRun> runs_;
};

}  // namespace edgewise::cpu
