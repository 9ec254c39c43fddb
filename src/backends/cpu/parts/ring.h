#pragma once

#include "backends/cpu/parts/sliding_window.h"

namespace edgewise::cpu {

/// The last few input rows of a depthwise convolution or a pool, as padded floats in scratch. Each
/// row is made just before the first window that needs it, and is overwritten after the last.
class Ring {
 public:
  /// Whether there is a microkernel for the windows of `step`.
  static bool suits(const Step& step, Fold fold);
  /// `operations` are those on each result, beside the taps.
  static double cycles(const Isa& isa, const Step& step, Fold fold, double operations);
  /// How many channels of the rows of one line of windows stay in the first-level cache.
  static int64_t channels_that_fit(const Step& step);

  /// Tasks over the output's lines and over `columns`, of which a ring holds `at_once`. Threads
  /// that differ in their lines both make the rows that their windows share.
  static Grid share_out(const Step& step, int64_t columns, int64_t at_once, int64_t grain,
                        const Workload& workload);

  /// It holds `pitch` channels, which is whole vectors, for `lines` rows of output at once, or as
  /// many as it can. It lies at the start of the scratch.
  Ring(const Isa& isa, const Step& step, Fold fold, int64_t pitch, int64_t lines, float padding);

  int64_t pitch() const { return pitch_; }
  int64_t lines() const { return lines_; }
  /// The most rows that are made at once.
  int64_t rows() const { return rows_; }
  int64_t bytes() const { return bytes_of((rows_ + 1) * row_floats_); }

  /// How many outputs of a line are computed at once.
  int pixels_at_once() const { return kRingPixels[group_]; }

  /// The rows take turns in the slots after the first, which holds only padding.
  float* padded_row(const Call& call, int64_t y) const {
    return call.scratch.at() +
           (1 + static_cast<uint32_t>(y) % static_cast<uint32_t>(rows_)) * row_floats_;
  }
  /// The first pixel of input row `y`.
  float* row(const Call& call, int64_t y) const {
    return padded_row(call, y) + window_.x.pad_before * pitch_;
  }

  /// Goes through the output rows `lines` of one image, a few at a time. `make(rows)` fills those
  /// input rows. Then `use(lines, args)` completes the arguments, and calls windows(). Calls with
  /// the same `plane` are for the same channels of the same image, and one can go on from another.
  template <typename Make, typename Use>
  void slide(const Call& call, int64_t plane, const Range& lines, const Make& make,
             const Use& use) const {
    float* only_padding = call.scratch.at();
    if (call.scratch.lacks(Scratch::kPadding, 0))
      std::fill_n(only_padding, (rows_ + 1) * row_floats_, padding_);
    // The gap keeps one plane's end apart from the next one's start.
    const int64_t start = plane * (output_height_ + 1) + lines.first;
    const bool resumes = call.scratch.advances(Scratch::kInputs, start, start + lines.count);
    int64_t made =
        resumes ? std::clamp<int64_t>(window_.y.source(lines.first - 1, window_.y.size), 0, height_)
                : 0;
    for_each_block(lines, lines_, 1, [&](const Range& part) {
      const int64_t top = window_.y.source(part.first, 0);
      const int64_t end = window_.y.source(part.end() - 1, window_.y.size);
      const int64_t first = std::max(top, made);
      made = std::clamp(end, made, height_);
      if (made > first) make(Range{first, made - first});
      RowTable<const float> rows;
      for (int64_t y = top; y < end; ++y) {
        rows[y - top] = y < 0 || y >= height_ ? only_padding : padded_row(call, y);
      }
      RingArgs args{.rows = rows.data(),
                    .row_step = window_.y.stride,
                    .window_rows = window_.y.size,
                    .pitch = pitch_,
                    .lines = part.count,
                    .pixels = output_width_};
      use(part, args);
    });
  }
  void windows(const RingArgs& args) const { windows_(args); }
  /// Its entry in a table like Microkernels::ring_convolve.
  template <typename Table>
  auto pick(const Table& table) const {
    return table[shape_][group_];
  }

 private:
  Window2d window_;
  int64_t height_;
  int64_t output_height_;
  int64_t output_width_;
  int64_t pitch_;
  int64_t lines_;
  int64_t rows_;
  int64_t row_floats_;
  float padding_;
  int shape_;
  int group_;
  Microkernel<RingArgs> windows_;
};

}  // namespace edgewise::cpu
