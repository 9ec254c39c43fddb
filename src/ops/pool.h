#pragma once

#include "ops/op.h"

namespace edgewise::ops {

/// MaxPool and AveragePool, as in ONNX. ArgMaxPool gives the index in x of each window's first
/// maximum, or -1 if the window is all padding.
struct Pool {
  static Pool of(OpKind kind, const Window& window);

  OpKind kind = Op::kMaxPool;
  Ints kernel_shape;
  Geometry geometry;
  bool ceil_mode = false;
  bool counts_pads = false;
  /// ArgMaxPool counts the spatial axes in reverse order.
  bool column_major = false;

  Window window() const { return geometry.window(Dims(kernel_shape)); }
  /// How many taps of `slide` an average divides by. What ceil_mode adds never counts.
  int64_t counted_taps(const Slide& slide, int64_t output, int64_t input_size) const;

  void fields(Fields f);
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types inputs) const;
};

}  // namespace edgewise::ops
