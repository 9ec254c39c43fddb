#pragma once

#include "ops/fields.h"

namespace edgewise {

/// How a convolution or a pool slides along one spatial axis.
struct Slide {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Size pad_before = 0;
  Size pad_after = 0;

  /// The distance from the first tap to just past the last.
  int64_t reach() const { return (size - 1) * dilation + 1; }
  /// The input coordinate that `tap` reads for `output`. It may lie in the padding.
  int64_t source(int64_t output, int64_t tap) const {
    return output * stride + tap * dilation - int64_t{pad_before};
  }
  bool is_padded() const { return pad_before != 0 || pad_after != 0; }
  bool is_point() const { return size == 1 && stride == 1 && !is_padded(); }
  Size output_size(Size input_size, bool ceil_mode = false) const;
  /// Here the pads crop the output, and may be negative.
  Size transposed_output_size(Size input_size) const;
};

using Window = InlineVector<Slide, kMaxRank>;

/// A window but for its sizes, as ONNX has it. An empty list stands for the default.
struct Geometry {
  static Geometry of(const Window& window);

  Ints strides;
  Ints dilations;
  /// First before each axis, and then after each.
  Sizes pads;

  /// Throws if a number is missing or out of range.
  Window window(const Dims& kernel_shape) const;
  void fields(Fields f);
};

/// Leaves `window` without padding, and gives that as the pads of a Pad in front of it.
Sizes take_pads(Window& window);

/// [batch, channels, output sizes...] for an input of shape [batch, _, sizes...].
Shape windowed_shape(const Shape& input, int64_t channels, const Window& window,
                     bool ceil_mode = false);

}  // namespace edgewise
