// What turns a float model into an equalized or a quantized one.
#pragma once

#include "ops/quantized.h"
#include "quantize/placement.h"

namespace edgewise::quant {

/// Floats, which are stored as integers if they lie on a grid.
struct Constant {
  Tensor values;
  std::optional<Quantization> grid;
};

/// Of a layer or a LayerNorm.
struct Parameters {
  Constant weights;
  Constant bias;
};

/// A table of embeddings, as [rows, width] int8 and a [rows, 1] float scale.
struct Int8Table {
  Tensor bytes;
  Tensor scales;
};

/// What is done to the tensor at a QDQ point, in this order.
struct PointEdit {
  std::vector<float> factors;  ///< For each channel, or none.
  std::optional<ops::Quantize> rounding;
};

struct Edits {
  explicit Edits(const Placement& of) : placement(of), points(of.points.size()) {}

  /// The placement's graph with these edits: float primitives, Quantize and Dequantize, and
  /// constants that carry their quantization. The values of that graph keep their numbers.
  Graph apply() const;

  const Placement& placement;
  std::vector<PointEdit> points;
  std::map<const Node*, Parameters> parameters;
  std::map<const Node*, Int8Table> tables;
};

}  // namespace edgewise::quant
