#pragma once

#include "backends/cpu/micro/microkernels.h"

namespace edgewise::cpu {

/// The inputs of one Winograd tile.
struct WinogradTile {
  const float* const* pixels;  ///< (side + 2)^2, row by row.
  int64_t side;
  int64_t channels;
  /// How many of its rows and columns of outputs are inside the image.
  int64_t height;
  int64_t width;
  /// The sum of the squares of all inputs.
  float energy;
};

/// Whether Winograd changes only the rounding of this tile.
///
/// Its transforms mix all inputs of a tile, so each output gets the rounding errors of the largest.
/// That is harmless if the inputs are of like size. It is not if one is NaN, infinite or huge, or
/// if some output's own 3x3 window holds only zeros or far smaller values.
bool suits_winograd(const Microkernels& micro, const WinogradTile& tile);

/// Whether the pixels in the centres of its windows are all equal, and not zero.
bool is_flat(const WinogradTile& tile);

}  // namespace edgewise::cpu
