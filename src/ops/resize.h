#pragma once

#include "ops/op.h"

namespace edgewise {

struct Tap {
  int64_t index = 0;
  double weight = 0;
};
using Taps = InlineVector<Tap, 4>;

enum class Interpolation : uint8_t { kNearest, kLinear, kCubic };

/// Keys' cubic kernel with the coefficient `a`, for distances from 0 to 2.
double cubic_weight(double distance, double a);

/// The weighted sum of x over the taps of its last axes, one Taps each. `index` counts the earlier
/// axes.
double interpolate(const TensorRef& x, std::span<const Taps> taps, int64_t index);

/// ONNX's Resize, with the output's shape and the scales of all axes as attributes.
struct ops::Resize {
  enum class Transform : uint8_t {
    kHalfPixel,
    kHalfPixelSymmetric,
    kPytorchHalfPixel,
    kAlignCorners,
    kAsymmetric,
    kTfHalfPixelForNn,
  };
  enum class Rounding : uint8_t { kPreferFloor, kPreferCeil, kFloor, kCeil };

  static constexpr OpKind kind = Op::kResize;
  Shape shape;
  Floats scales;
  Interpolation mode = Interpolation::kNearest;
  Transform transform = Transform::kHalfPixel;
  Rounding rounding = Rounding::kPreferFloor;
  /// It stays unstated if the model leaves it so, since stored profiles hold a checksum of that.
  std::optional<double> stated_cubic_a;
  bool exclude_outside = false;
  /// Empty, or else each scale is `shape` over this. That lets scales follow open sizes.
  Shape ratios_to;

  /// The scale between two sizes. It does not fix them if they are open.
  static double ratio(Size to, Size from);
  double cubic_a() const { return stated_cubic_a.value_or(-0.75); }
  bool is_nearest() const { return mode == Interpolation::kNearest; }
  /// The input positions along `axis` whose weighted sum is position `output`.
  Taps taps(size_t axis, int64_t output, int64_t input_size) const;
  /// Where position `output` lies in the input.
  float coordinate(size_t axis, int64_t output, int64_t input_size) const;
  int64_t nearest(double coordinate) const;

  void fields(Fields f);
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types inputs) const;
};

}  // namespace edgewise
