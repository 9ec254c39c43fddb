// An exact int8 GEMM on AVX2 without VNNI, which is at least as fast as those that saturate.
//
// vpmaddubsw multiplies unsigned by signed bytes and sums pairs in 16 bits. Here two of its results
// are added in 16 bits too, so each lane sums four products. Whatever the weights are, that cannot
// overflow while the four inputs are small, as nearly all are:
//
//   - Inputs with a low zero point are the unsigned operand. Their sum may be 256.
//   - Others are taken from their zero point, as the signed operand, and weights are made unsigned
//     by adding 128. The positive inputs may sum to 127, and so may the negative ones.
//
// Packing checks every octet of inputs. Of one that is too large it keeps the three low bits of
// each input, and lists the rest as an Excess, which is small again and is multiplied on its own.
#pragma once

#include "backends/cpu/micro/microkernels.h"

namespace edgewise::cpu {

inline constexpr int kOctet = 8;
inline constexpr int kAcc16Rows = 4;
inline constexpr int kAcc16Columns = 16;

struct Excess {
  uint8_t eighths[kOctet];
  uint32_t row;
  uint32_t octet;
};

/// Some rows of A.
struct Acc16Inputs {
  int64_t rows;
  int64_t octets;      ///< In each row.
  int32_t centre;      ///< The zero point, or 0 for unsigned inputs.
  uint8_t* packed;     ///< [tile][octet][row of the tile][input]
  int32_t* row_terms;  ///< What makes up for unsigned weights. Whole tiles are written.
  Excess* excess;      ///< There is room for every octet of whole tiles.
  int64_t excess_count;
};

struct Acc16PackArgs {
  const uint8_t* const* a;
  const Segment* segments;  ///< Offsets are in bytes, and depths in octets.
  int64_t segment_count;
  uint8_t* flags;  ///< Scratch: a byte for each octet of each tile, and 8 more.
};

/// sums = offsets + A * B, for one panel.
struct Acc16DotArgs {
  const int8_t* b;  ///< [quad along the depth][column][element of the quad]
  const int32_t* offsets;
  int64_t columns;
  int32_t* sums;  ///< kAcc16Columns for each row.
  const void* prefetch;
  int64_t prefetch_step;
};

struct Acc16Microkernels {
  /// Fills in the arrays of `inputs`, and their count. It gives up, and returns false, if over a
  /// quarter of the octets are too large, since widened inputs are then faster.
  bool (*pack)(const Acc16PackArgs& args, Acc16Inputs& inputs);
  /// Writes a panel as kWidenedPairs wants it.
  void (*quads_to_pairs)(int8_t* to, const int8_t* b, int64_t octets);
  /// For inputs with a centre: writes a panel and its kAcc16Columns offsets as `dot` then wants
  /// them, and points `args` there.
  void (*unsign_weights)(const Acc16Inputs& inputs, Acc16DotArgs& args, int8_t* b,
                         int32_t* offsets);
  void (*dot)(const Acc16Inputs& inputs, const Acc16DotArgs& args);
};

extern const Acc16Microkernels kAvx2Acc16;

}  // namespace edgewise::cpu
