#pragma once

#include "base/attributes.h"

namespace edgewise {

/// How a convolution or a pool slides along one spatial axis.
struct Slide {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  /// The distance from the first tap to just past the last.
  int64_t reach() const { return (size - 1) * dilation + 1; }
  /// The input coordinate that `tap` reads for `output`. It may lie in the padding.
  int64_t source(int64_t output, int64_t tap) const {
    return output * stride + tap * dilation - pad_before;
  }
  bool is_padded() const { return pad_before != 0 || pad_after != 0; }
  int64_t output_size(int64_t input_size, bool ceil_mode = false) const;
  /// Here the pads crop the output, and may be negative.
  int64_t transposed_output_size(int64_t input_size) const;
};

using Window = InlineVector<Slide, kMaxRank>;

/// Reads "strides", "dilations" and "pads", as ONNX spells them. Absent ones take their defaults.
Window read_window(const Attributes& attributes, std::span<const int64_t> kernel_shape);
void write_window(const Window& window, Attributes& attributes);

/// Leaves `window` without padding, and gives that as the "pads" of a Pad in front of it.
Ints take_pads(Window& window);

/// [batch, channels, output sizes...] for an input of shape [batch, _, sizes...].
Shape windowed_shape(const Shape& input, int64_t channels, const Window& window,
                     bool ceil_mode = false);

}  // namespace edgewise
