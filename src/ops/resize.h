#pragma once

#include "base/attributes.h"

namespace edgewise {

struct Tap {
  int64_t index = 0;
  double weight = 0;
};
using Taps = InlineVector<Tap, 4>;

/// Keys' cubic kernel with the coefficient `a`, for distances from 0 to 2.
double cubic_weight(double distance, double a);

/// The attributes of Resize: ONNX's, plus the output "shape" and the "scales" of all axes.
class Resize {
 public:
  /// Throws if a mode is unknown.
  explicit Resize(const Attributes& attributes);

  /// The input positions along `axis` whose weighted sum is position `output`.
  Taps taps(size_t axis, int64_t output, int64_t input_size) const;
  bool is_nearest() const { return mode_ == "nearest"; }

  /// Where position `output` lies in the input.
  float coordinate(size_t axis, int64_t output, int64_t input_size) const;
  int64_t nearest(double coordinate) const;

 private:
  template <typename Real>
  Real locate(size_t axis, int64_t output, int64_t input_size) const;
  /// The coordinate, with a tie that rounding would have broken either way made exact.
  double tied_coordinate(size_t axis, int64_t output, int64_t input_size) const;

  const Ints& shape_;
  const Floats& scales_;
  std::string_view mode_;
  std::string_view transform_;
  std::string_view rounding_;
  double cubic_a_;
  bool exclude_outside_;
};

}  // namespace edgewise
