// Primitives on quantized tensors. Their arithmetic is fixed to the bit: sums are integers, and
// every float operation is rounded to float32 on its own, in the order given here.
//
//     Quantize(x)      round(x / scale) + zero_point, saturated to the type "to"
//     Dequantize(x)    (x - zero_point) * scale
//     Lookup(x)        the entry of "table" for the byte x, as the 8-bit type "to"
//
// The others read uint8, and end as their Ending says:
//
//     QAdd, QMul       on two operands that are dequantized first, unless they are float
//     QReduceMean      (the sum of x - zero_point along each row) * (scale / length)
//     QLinear, QConv   see namespace qweighted
//
// Rounding is to the nearest integer, and to the even one of two. NaN becomes the lowest value.
#pragma once

#include <array>

#include "base/attributes.h"

namespace edgewise {

/// real = (stored - zero_point) * scale.
struct Affine {
  /// The names under which an operand's is kept in a node's attributes.
  struct Keys {
    std::string_view scale;
    std::string_view zero_point;
  };
  /// Of Quantize, Dequantize and QReduceMean, and of the first operand of QAdd and QMul.
  static constexpr Keys kFirst = {"scale", "zero_point"};
  /// Of the second operand of QAdd and QMul, and of a product's residual.
  static constexpr Keys kSecond = {"second_scale", "second_zero_point"};

  /// Throws if the zero point is beyond 16 bits.
  static Affine of(const Attributes& attributes, const Keys& keys = kFirst);
  void write(Attributes& attributes, const Keys& keys = kFirst) const;

  bool operator==(const Affine&) const = default;

  float scale = 1;
  int32_t zero_point = 0;
};

Attributes quantize_attributes(const Affine& affine, DType to);
Attributes dequantize_attributes(const Affine& affine);

/// What becomes of a result y, once its activation is applied. It stays as it is if `to` is
/// float32. For uint8 it is round(y * multiplier) + zero_point, saturated.
struct Ending {
  static Ending of(const Attributes& attributes);
  void write(Attributes& attributes) const;

  uint8_t to_byte(float y) const;

  DType to = DType::kFloat32;
  float multiplier = 1;
  int32_t zero_point = 0;
};

using ByteTable = std::array<uint8_t, 256>;
ByteTable table_of(const Attributes& attributes);
Attributes lookup_attributes(const ByteTable& table, DType to);

/// QLinear and QConv have the shapes and windows of Linear and Conv:
///
///     sum = offsets + the sum of x * weights, where padding reads the attribute "padding"
///     y   = activation(float(sum) * factors[0] + factors[1] + residual)
///
///     x         uint8
///     weights   int8
///     offsets   int32 [outputs]; -zero_point * the sum of its weights takes care of x's zero point
///     factors   float32 [2 or 3, outputs]
///     residual  float32 or uint8, like y, and optional
///
/// A uint8 result takes its multipliers from factors[2], or needs none if that row is absent. If
/// the Ending's type is int32, the result is the sum itself, which wraps.
namespace qweighted {

inline constexpr size_t kInput = 0;
inline constexpr size_t kWeights = 1;
inline constexpr size_t kOffsets = 2;
inline constexpr size_t kFactors = 3;
inline constexpr size_t kResidual = 4;

inline bool is(std::string_view op) { return op == "QLinear" || op == "QConv"; }

/// The byte that padding reads. It is x's zero point, where x has one.
inline uint8_t padding(const Attributes& attributes) {
  return static_cast<uint8_t>(attributes.integer("padding", 0));
}

}  // namespace qweighted

/// Whether a primitive computes on 8-bit integers.
inline bool is_integer_op(std::string_view op) {
  return qweighted::is(op) || op == "QAdd" || op == "QMul" || op == "QReduceMean" || op == "Lookup";
}

}  // namespace edgewise
