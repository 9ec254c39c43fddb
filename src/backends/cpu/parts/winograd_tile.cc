#include "backends/cpu/parts/winograd_tile.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace edgewise::cpu {
namespace {

/// The least share of a tile's energy that each window must have. A window of the largest tile
/// falls below it if its values are about 25 times smaller than the others.
constexpr float kLeastShare = 1.0F / 4096;
constexpr int64_t kMostPixels = int64_t{2 * kWinogradSizes + 2} * (2 * kWinogradSizes + 2);

/// Three by three windows have one pixel in common, so at most four pixels can vouch for all.
bool common_pixels_reach(const Microkernels& micro, const WinogradTile& tile, float least) {
  std::array<const float*, 4> pixels;
  int64_t count = 0;
  for (int64_t y = 0; y < tile.height; y += 3) {
    for (int64_t x = 0; x < tile.width; x += 3) {
      // The far edge of the last window may be padding, so its centre stands in.
      pixels[count++] =
          tile.pixels[std::min(y + 2, tile.height) * (tile.side + 2) + std::min(x + 2, tile.width)];
    }
  }
  std::array<float, 4> energies;
  micro.energy({count, pixels.data(), tile.channels, energies.data()});
  return *std::min_element(energies.begin(), energies.begin() + count) >= least;
}

bool all_windows_reach(const Microkernels& micro, const WinogradTile& tile, float least) {
  const int64_t pitch = tile.side + 2;
  std::array<float, kMostPixels> energies;
  micro.energy({pitch * pitch, tile.pixels, tile.channels, energies.data()});
  for (int64_t y = 0; y < tile.height; ++y) {
    for (int64_t x = 0; x < tile.width; ++x) {
      float window = 0;
      for (int64_t tap = 0; tap < 9; ++tap) window += energies[(y + tap / 3) * pitch + x + tap % 3];
      if (window < least) return false;
    }
  }
  return true;
}

}  // namespace

bool suits_winograd(const Microkernels& micro, const WinogradTile& tile) {
  if (!std::isfinite(tile.energy)) return false;
  const float least = tile.energy * kLeastShare;
  return common_pixels_reach(micro, tile, least) || all_windows_reach(micro, tile, least);
}

bool is_flat(const WinogradTile& tile) {
  const auto centre = [&](int64_t y, int64_t x) {
    return tile.pixels[(y + 1) * (tile.side + 2) + x + 1];
  };
  for (int64_t y = 0; y < tile.height; ++y) {
    for (int64_t x = 0; x < tile.width; ++x) {
      if (!std::equal(centre(0, 0), centre(0, 0) + tile.channels, centre(y, x))) return false;
    }
  }
  return tile.energy > 0;
}

}  // namespace edgewise::cpu
