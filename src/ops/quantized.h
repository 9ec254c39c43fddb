// Primitives on quantized tensors. Their arithmetic is fixed to the bit: sums are integers, and
// every float operation is rounded to float32 on its own, in the order given here. Rounding is to
// the nearest integer, and to the even one of two. NaN becomes the lowest value.
#pragma once

#include "ops/convolution.h"

namespace edgewise {

/// real = (stored - zero_point) * scale.
struct Affine {
  float scale = 1;
  int32_t zero_point = 0;

  /// Throws if the zero point is beyond 16 bits.
  void fields(Fields f, const std::string& prefix = "");
  bool operator==(const Affine&) const = default;
};

/// What becomes of a result y, once its activation is applied. It stays as it is if `to` is
/// float32. For uint8 it is round(y * multiplier) + zero_point, saturated.
struct OutputStage {
  DType to = DType::kFloat32;
  float multiplier = 1;
  int32_t zero_point = 0;

  uint8_t to_byte(float y) const;
  void fields(Fields f);
};

using ByteTable = std::array<uint8_t, 256>;

/// The inputs of a QConvolution.
namespace qweighted {

inline constexpr size_t kInput = 0;    ///< uint8
inline constexpr size_t kWeights = 1;  ///< int8
/// int32 [outputs]. -zero_point * the sum of its weights takes care of the input's zero point.
inline constexpr size_t kOffsets = 2;
inline constexpr size_t kFactors = 3;   ///< float32 [2 or 3, outputs]
inline constexpr size_t kResidual = 4;  ///< float32 or uint8, like the result, and optional

}  // namespace qweighted

namespace ops {

/// round(x / scale) + zero_point, saturated.
struct Quantize {
  static constexpr OpKind kind = Op::kQuantize;
  Affine affine;
  DType to = DType::kUint8;

  void fields(Fields f) { affine.fields(f), f("to", to); }
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
};

/// From the least and the greatest element of a tensor, the float32 scale and the uint8 zero point
/// of a grid that covers them and zero. The scale is 1 if all three are the same.
struct FitGrid {
  static constexpr OpKind kind = Op::kFitGrid;

  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types) const { return {}; }
};

/// A Quantize to uint8, whose scale and zero point are its second and third inputs.
struct QuantizeOnGrid {
  static constexpr OpKind kind = Op::kQuantizeOnGrid;

  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
};

struct Dequantize {
  static constexpr OpKind kind = Op::kDequantize;
  Affine affine;

  void fields(Fields f) { affine.fields(f); }
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
};

/// The entry of `table` for the byte x, as an 8-bit type.
struct Lookup {
  static constexpr OpKind kind = Op::kLookup;
  ByteTable table{};
  DType to = DType::kUint8;

  void fields(Fields f);
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
};

/// QAdd and QMul. Their operands are uint8, which is dequantized first, or float32.
struct QBinary {
  OpKind kind = Op::kQAdd;
  Affine first;
  Affine second;
  Activation activation;
  OutputStage output;

  void fields(Fields f);
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
};

/// (the sum of x - zero_point along each row) * (scale / length).
struct QReduceMean {
  static constexpr OpKind kind = Op::kQReduceMean;
  Affine affine;
  OutputStage output;

  void fields(Fields f) { affine.fields(f), output.fields(f); }
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
};

/// QLinear and QConv have the shapes and windows of Linear and Conv:
///
///     sum = offsets + the sum of x * weights
///     y   = activation(float(sum) * factors[0] + factors[1] + residual)
///
/// A uint8 result takes its multipliers from factors[2], or needs none if that row is absent. If
/// the output's type is int32, the result is the sum itself, which wraps.
struct QConvolution {
  OpKind kind = Op::kQConv;
  Geometry geometry;
  Activation activation;
  /// The byte that padding reads. It is x's zero point, where x has one.
  uint8_t padding = 0;
  Affine residual;
  OutputStage output;

  void fields(Fields f);
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types inputs) const;
  int64_t macs(Types inputs) const;
};

}  // namespace ops
}  // namespace edgewise
