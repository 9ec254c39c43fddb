// Primitives on weights that have 4 or 8 bits, and a scale for each block of them.
#pragma once

#include "ops/activation.h"

namespace edgewise {

/// A matrix [rows, depth] of such weights is three operands:
///
///     weight = (code - 2^(bits - 1)) * scale of its block * factor of its row
///
/// The factors keep the scales within the range of float16.
namespace blocks {

/// The weights in a block. They are adjacent in a row.
inline constexpr int64_t kSize = 32;

inline constexpr size_t kCodes = 1;    ///< uint8 [rows, depth * bits / 8], the low nibble first.
inline constexpr size_t kScales = 2;   ///< float16 [rows, depth / kSize]
inline constexpr size_t kFactors = 3;  ///< float32 [rows]
inline constexpr size_t kBias = 4;
inline constexpr size_t kResidual = 5;

/// Codes, scales and factors.
using Weights = std::array<Tensor, 3>;

/// Stores float32 scales [rows, blocks] as scales and factors.
Weights with_scales(Tensor codes, const Tensor& scales);

/// An input's block is rounded to whole multiples of 1/127 of its largest magnitude, or of this.
inline constexpr float kLeastLargest = 1e-30F;

}  // namespace blocks

/// DequantizeBlocks(codes, scales, factors) gives the float32 matrix.
struct ops::DequantizeBlocks {
  static constexpr OpKind kind = Op::kDequantizeBlocks;
  int64_t bits = 4;

  void fields(Fields f) { f("bits", bits); }
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types) const { return {}; }
};

/// A Linear of x [m, depth] and block weights, for which each block of x is rounded to 8 bits. A
/// block of x that is not finite gives NaN.
///
///     y = activation(x * weights^T + bias + residual)
///
/// If it is `gated`, it has no residual, and y is half as wide: the activation of the first half
/// of the sums, times the second half.
struct ops::BlockLinear {
  static constexpr OpKind kind = Op::kBlockLinear;
  int64_t bits = 4;
  Activation activation;
  bool gated = false;

  void fields(Fields f) { f("bits", bits), activation.fused_fields(f), f.optional("gated", gated); }
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types) const { return {{0}, {}, {}, {}, {}, {0}}; }
  int64_t macs(Types inputs) const { return inputs[0].count() * inputs[blocks::kCodes].shape[0]; }
};

/// Rows of a matrix, by int64 indices [count]. With 32 bits, the matrix is the weights of a Linear,
/// and otherwise block weights. Its kernel reads them however the Linear has them packed, so an
/// embedding that is tied to a layer is stored once.
struct ops::Embedding {
  static constexpr OpKind kind = Op::kEmbedding;
  int64_t bits = 32;

  /// Counts a negative index from the end. Throws if it is out of range.
  static int64_t checked_row(int64_t index, int64_t rows);

  void fields(Fields f) { f("bits", bits); }
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types) const { return {same_axes(1)}; }
};

}  // namespace edgewise
