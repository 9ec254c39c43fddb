#pragma once

#include "backends/cpu/parts/weighted.h"

namespace edgewise::cpu {

/// The input rows that a convolution needs for some of its output rows, copied once into scratch,
/// padded and channels-last. There every output pixel finds its taps at the same offsets, so a
/// GEMM reads them in place: no im2col buffer. Sizes are in the Elements of that GEMM.
class Band {
 public:
  /// If `may_turn`, an image of one row, such as a signal, is taken as one column. Its bands are
  /// then stretches that fit the cache, and that threads can share out.
  Band(const Step& conv, const Image& input, int64_t pixel_pitch, bool may_turn = false)
      : input_(input),
        window_(conv),
        height_(conv.output().shape()[2]),
        width_(element_count(conv.output().shape().from(3))),
        pixel_pitch_(pixel_pitch) {
    if (may_turn && height_ == 1 && input.height == 1 && window_.y.is_point()) {
      std::swap(window_.y, window_.x);
      std::swap(height_, width_);
      std::swap(input_.height, input_.width);
      std::swap(input_.row_stride, input_.pixel_stride);
    }
    padded_width_ = (width_ - 1) * window_.x.stride + window_.x.reach();
    row_pitch_ = element_count(Dims{padded_width_, pixel_pitch_});
    windows_ = {
        {Mode{height_, elements_per_line()}, Mode{width_, window_.x.stride * pixel_pitch_}}};
  }

  /// Of the output.
  int64_t height() const { return height_; }
  int64_t width() const { return width_; }
  int64_t elements(int64_t lines) const {
    return element_count(Shape{rows_for(lines), row_pitch_});
  }
  int64_t elements_per_line() const { return row_pitch_ * window_.y.stride; }

  /// How far each tap is from the first.
  Ints taps() const {
    Ints offsets;
    for (int64_t y = 0; y < window_.y.reach(); y += window_.y.dilation) {
      for (int64_t x = 0; x < window_.x.reach(); x += window_.x.dilation) {
        offsets.push_back(y * row_pitch_ + x * pixel_pitch_);
      }
    }
    return offsets;
  }

  /// Stages what the output rows `lines` of an item read.
  template <typename Gemm, typename Element>
  void stage(const Gemm& gemm, const Element* input, int64_t item, const Range& lines,
             Element* to) const {
    const int64_t left = std::min<int64_t>(window_.x.pad_before, padded_width_);
    const int64_t inside = std::min(input_.width, padded_width_ - left);
    const int64_t top = window_.y.source(lines.first, 0);
    if (padded_width_ == 1 && inside == 1)
      return stage_column(gemm, input, item, {top, rows_for(lines.count)}, to);
    for (int64_t y = top; y < top + rows_for(lines.count); ++y, to += row_pitch_) {
      if (y < 0 || y >= input_.height) {
        gemm.pad(to, padded_width_);
        continue;
      }
      gemm.pad(to, left);
      gemm.stage(to + left * pixel_pitch_, input + input_.at(item, y, 0), inside, input_);
      gemm.pad(to + (left + inside) * pixel_pitch_, padded_width_ - left - inside);
    }
  }

  /// Where the first tap of each pixel of those rows is.
  const Rows& windows() const { return windows_; }

 private:
  int64_t rows_for(int64_t lines) const {
    return (lines - 1) * window_.y.stride + window_.y.reach();
  }

  /// Rows of one pixel are staged in one go.
  template <typename Gemm, typename Element>
  void stage_column(const Gemm& gemm, const Element* input, int64_t item, const Range& rows,
                    Element* to) const {
    const int64_t above = std::clamp<int64_t>(-rows.first, 0, rows.count);
    const int64_t inside =
        std::clamp<int64_t>(input_.height - rows.first - above, 0, rows.count - above);
    Image column = input_;
    column.pixel_stride = input_.row_stride;
    gemm.pad(to, above);
    if (inside > 0) {
      gemm.stage(to + above * pixel_pitch_, input + input_.at(item, rows.first + above, 0), inside,
                 column);
    }
    gemm.pad(to + (above + inside) * pixel_pitch_, rows.count - above - inside);
  }

  Image input_;
  Window2d window_;
  int64_t height_;
  int64_t width_;
  int64_t pixel_pitch_;
  int64_t padded_width_;
  int64_t row_pitch_;
  Rows windows_;
};

}  // namespace edgewise::cpu
