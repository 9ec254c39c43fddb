// Primitives that read an image at places which another tensor gives. Their attributes are ONNX's.
#pragma once

#include "ops/resize.h"

namespace edgewise::ops {

/// GridSample(x [batch, channels, sizes...], grid [batch, sizes..., rank]).
struct GridSample {
  enum class Padding : uint8_t { kZeros, kBorder, kReflection };

  static constexpr OpKind kind = Op::kGridSample;
  Interpolation mode = Interpolation::kLinear;
  Padding padding = Padding::kZeros;
  bool align_corners = false;

  /// What a coordinate of the grid reads along an axis. Zero padding has no taps.
  Taps taps(float coordinate, int64_t size) const;

  void fields(Fields f);
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types) const { return {same_axes(2), same_axes(1)}; }
};

/// RoiAlign(x [batch, channels, height, width], boxes [n, 4], items [n]).
struct RoiAlign {
  enum class Mode : uint8_t { kAverage, kMax };

  static constexpr OpKind kind = Op::kRoiAlign;
  Mode mode = Mode::kAverage;
  int64_t output_height = 1;
  int64_t output_width = 1;
  int64_t sampling_ratio = 0;
  float spatial_scale = 1;
  bool half_pixel = false;

  void fields(Fields f);
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types) const { return {{Reach::kWhole, 1}, same_axes(1), same_axes(1)}; }
};

/// One of its regions of interest.
class Roi {
 public:
  /// `box` is left, top, right and bottom. Throws if it is absurdly large.
  Roi(const RoiAlign& op, const Shape& x, const std::array<float, 4>& box);

  /// In each bin, along axis 0 (down) or 1 (across).
  int64_t samples(size_t axis) const { return axes_[axis].samples; }
  /// Two taps, whose weights are zero outside the image.
  std::array<Tap, 2> taps(size_t axis, int64_t bin, int64_t sample) const;

 private:
  struct Axis {
    float start;
    float bin_size;
    int64_t samples;
    int64_t size;
  };
  std::array<Axis, 2> axes_;
};

}  // namespace edgewise::ops
