#include "backends/cpu/parts/winograd.h"

#include <limits>

#include "backends/cpu/micro/winograd_points.h"
#include "base/strided_copy.h"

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

constexpr int64_t kTaps = 9;

/// Four filters side by side. Panels are a multiple of that wide.
using Quad = float __attribute__((vector_size(16)));
using StoredQuad = float __attribute__((vector_size(16), aligned(4), may_alias));

Quad load_quad(const float* from) { return *reinterpret_cast<const StoredQuad*>(from); }
void store_quad(float* to, Quad x) { *reinterpret_cast<StoredQuad*>(to) = x; }

template <int M>
void transform_panel(const float* taps, int64_t filters, float* packed) {
  const auto& g = kWinograd<M>.weights;
  // One row of positions at a time, which keeps few streams of stores open.
  for (int y = 0; y < M + 2; ++y) {
    for (int64_t i = 0; i < filters; i += 4) {
      Quad row[3];
      for (int x = 0; x < 3; ++x) {
        const float* column = taps + x * filters + i;
        row[x] = g[y][0] * load_quad(column) + g[y][1] * load_quad(column + 3 * filters) +
                 g[y][2] * load_quad(column + 6 * filters);
      }
#pragma GCC unroll 8
      for (int x = 0; x < M + 2; ++x) {
        store_quad(packed + (y * (M + 2) + x) * filters + i,
                   g[x][0] * row[0] + g[x][1] * row[1] + g[x][2] * row[2]);
      }
    }
  }
}

/// The outer taps are the values at 0 and at infinity, and the middle one is the difference between
/// those at the first pair of points.
template <int M>
std::array<Quad, 3> recover_line(const std::array<Quad, 4>& values) {
  const auto& g = kWinograd<M>.weights;
  return {values[0] * (1 / g[0][0]), (values[1] - values[2]) * (0.5F / g[1][1]), values[3]};
}

template <int M>
void recover_panel(const float* panel, int64_t filters, float* taps) {
  constexpr std::array kPoints = {0, 1, 2, M + 1};
  const auto magnitude = [](Quad x) { return x < 0 ? -x : x; };
  for (int64_t i = 0; i < filters; i += 4) {
    std::array<std::array<Quad, 4>, 3> columns;
    for (int y = 0; y < 4; ++y) {
      std::array<Quad, 4> row;
      for (int x = 0; x < 4; ++x) {
        row[x] = load_quad(panel + (kPoints[y] * (M + 2) + kPoints[x]) * filters + i);
      }
      const std::array<Quad, 3> line = recover_line<M>(row);
      for (int x = 0; x < 3; ++x) columns[x][y] = line[x];
    }
    Quad total{};
    for (int x = 0; x < 3; ++x) {
      const std::array<Quad, 3> line = recover_line<M>(columns[x]);
      for (int y = 0; y < 3; ++y) {
        store_quad(taps + (y * 3 + x) * filters + i, line[y]);
        total += magnitude(line[y]);
      }
    }
    // Other zeros cancel exactly, but one in the centre is left with the rounding of the rest.
    const Quad centre = load_quad(taps + 4 * filters + i);
    store_quad(
        taps + 4 * filters + i,
        magnitude(centre) > total * (4 * std::numeric_limits<float>::epsilon()) ? centre : Quad{});
  }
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

void recover_winograd_weights(const float* panel, int side, int64_t filters, float* taps) {
  constexpr std::array kRecoveries = {recover_panel<2>, recover_panel<4>, recover_panel<6>};
  kRecoveries[side / 2 - 1](panel, filters, taps);
}

void transform_winograd_weights(const Tensor& weights, int side, int64_t panel_width,
                                float* packed) {
  constexpr std::array kTransforms = {transform_panel<2>, transform_panel<4>, transform_panel<6>};
  const int64_t outputs = weights.shape()[1], inputs = weights.shape()[2];
  const int64_t filters = inputs * panel_width;
  std::vector<float> taps(kTaps * filters);
  for (int64_t first = 0; first < outputs; first += panel_width) {
    const int64_t count = std::min(panel_width, outputs - first);
    if (count < panel_width) std::ranges::fill(taps, 0);
    const Shape shape{count, inputs, kTaps};
    const Tensor panel = weights.view(shape, Layout::slice(weights.shape(), 1, first, count));
    copy_strided(taps.data(), Layout::strided(shape, {1, panel_width, filters}), panel.storage(),
                 panel.layout(), sizeof(float));
    kTransforms[side / 2 - 1](taps.data(), filters, packed);
    packed += (side + 2) * (side + 2) * filters;
  }
}

}  // namespace edgewise::cpu
