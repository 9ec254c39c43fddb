#include "backends/cpu/parts/winograd_weights.h"

#include <array>

#include "backends/cpu/micro/winograd_points.h"
#include "base/strided_copy.h"

namespace edgewise::cpu {
namespace {

constexpr int64_t kTaps = 9;

/// Four filters side by side. Panels are a multiple of that wide.
using Quad = float __attribute__((vector_size(16), aligned(4), may_alias));

template <int M>
void transform_panel(const float* taps, int64_t filters, float* packed) {
  const auto& g = kWinograd<M>.weights;
  const auto at = [](const float* p) { return *reinterpret_cast<const Quad*>(p); };
  // One row of positions at a time, which keeps few streams of stores open.
  for (int y = 0; y < M + 2; ++y) {
    for (int64_t i = 0; i < filters; i += 4) {
      Quad row[3];
      for (int x = 0; x < 3; ++x) {
        const float* column = taps + x * filters + i;
        row[x] = g[y][0] * at(column) + g[y][1] * at(column + 3 * filters) +
                 g[y][2] * at(column + 6 * filters);
      }
#pragma GCC unroll 8
      for (int x = 0; x < M + 2; ++x) {
        *reinterpret_cast<Quad*>(packed + (y * (M + 2) + x) * filters + i) =
            g[x][0] * row[0] + g[x][1] * row[1] + g[x][2] * row[2];
      }
    }
  }
}

}  // namespace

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
