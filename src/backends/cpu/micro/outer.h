// A GEMM of outer products, for Arm's Scalable Matrix Extension (SME) with vectors of 512 bits.
#pragma once

#include "backends/cpu/micro/microkernels.h"

namespace edgewise::cpu {

/// The side of its square tile.
inline constexpr int64_t kOuterTile = 32;

struct OuterArgs {
  /// `b` is [panel][depth][kOuterTile], and `columns` are those of all panels. It needs a bias.
  GemmArgs gemm;
  int64_t depth;
  /// A, as [tile][depth][row of the tile].
  float* transposed;
  /// Whether that has yet to be filled.
  bool transposes;
};

/// These are defined only for Arm, and need a processor with SME.
void outer_gemm(const OuterArgs& args);
int64_t streaming_vector_bytes();

}  // namespace edgewise::cpu
