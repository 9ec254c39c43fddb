#pragma once

#include "ops/activation.h"

namespace edgewise {

/// The inputs of a Convolution. LayerNorm has its scale and bias in the same places.
namespace weighted {

inline constexpr size_t kInput = 0;
inline constexpr size_t kWeights = 1;
inline constexpr size_t kBias = 2;
inline constexpr size_t kResidual = 3;

/// The window of a Convolution or a QConvolution.
inline Window window(const Op& op, const Shape& weights) {
  return op.geometry().window(Dims(weights.from(3)));
}

/// The pixel of x that `tap` reads for output position `at`, or -1 if there is none.
int64_t source_pixel(const Window& window, const Shape& x, const Dims& at, const Dims& tap,
                     bool transposed = false);

}  // namespace weighted

/// Linear, Conv and ConvTranspose. A Linear is a convolution with no spatial axes and one group.
///
///     y = activation(sum(x * weights) + bias + residual)
///
///     x         [batch, groups * inputs, spatial...]
///     weights   [groups, outputs, inputs, taps...]
///     bias      [groups * outputs]
///     residual  like y, and optional
struct ops::Convolution {
  OpKind kind = Op::kConv;
  Geometry geometry;
  Activation activation;
  // The planner sets these two.
  /// No kernel may compute it through a transform, such as Winograd's.
  bool direct = false;
  /// Equal pixels must give equal results, since a normalization would blow up any difference.
  bool keeps_flat = false;

  void fields(Fields f);
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types inputs) const;
  int64_t macs(Types inputs) const;
};

}  // namespace edgewise
