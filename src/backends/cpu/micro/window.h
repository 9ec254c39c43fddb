#pragma once

#include "backends/cpu/micro/vectors.h"

namespace edgewise::cpu::micro {

/// Folds one run of taps into the results. Each input column is loaded once, for all the output
/// pixels that see it.
template <typename V, Fold F, int Taps, int Stride, typename Lanes>
EDGEWISE_INLINE void fold_taps(Float<V> (&results)[kWindowPixels], const float* column,
                               int64_t column_stride, uint32_t mask, const float* weights,
                               Lanes lanes) {
  Float<V> w[Taps] = {};
  if constexpr (F == Fold::kWeighted) {
    EDGEWISE_UNROLL for (int t = 0; t < Taps; ++t) w[t] = V::load(weights + t * V::kLanes);
  }
  EDGEWISE_UNROLL for (int j = 0; j < (kWindowPixels - 1) * Stride + Taps; ++j) {
    if ((mask >> j & 1U) != 0) [[likely]] {
      const Float<V> x = lanes.load(column);
      EDGEWISE_UNROLL for (int p = 0; p < kWindowPixels; ++p) {
        const int t = j - p * Stride;
        if (t < 0 || t >= Taps) continue;
        if constexpr (F == Fold::kWeighted) {
          results[p] = V::fma(x, w[t], results[p]);
        } else {
          results[p] = fold<V, F>(results[p], x);
        }
      }
    }
    column += column_stride;
  }
}

template <typename V, Fold F, int Taps, int Stride>
void sliding_window(const WindowArgs& arguments) {
  const WindowArgs args = arguments;
  for (int64_t first = 0, group = 0; first < args.pixels; first += kWindowPixels, ++group) {
    const int64_t origin = args.input_offset + first * Stride * args.column_stride;
    const int64_t pixels = args.pixels - first;
    for_each_vector<V>(args.channels, [&](int64_t c, auto lanes) {
      constexpr bool kWeighted = F == Fold::kWeighted;
      Float<V> results[kWindowPixels];
      const Float<V> start = kWeighted ? lanes.load(args.bias + c) : V::splat(kNeutral<F>);
      EDGEWISE_UNROLL for (Float<V>& result : results) result = start;
      for (const TapRun* run = args.runs; run != args.runs + args.run_count; ++run) {
        const float* weights =
            kWeighted ? args.weights + c * args.taps + run->weights * V::kLanes : nullptr;
        fold_taps<V, F, Taps, Stride>(results, args.input + (origin + run->input + c),
                                      args.column_stride, run->masks[group], weights, lanes);
      }
      float* output = args.output + first * args.output_stride + c;
      EDGEWISE_UNROLL for (int p = 0; p < kWindowPixels; ++p) {
        if (p >= pixels) break;
        Float<V> y = results[p];
        if constexpr (F == Fold::kSum) y *= args.row_scale * args.column_scales[first + p];
        if constexpr (kWeighted) {
          if (args.addend != nullptr) [[unlikely]] {
            y += lanes.load(args.addend + (first + p) * args.addend_stride + c);
          }
          y = clamp<V>(y, args.clamp.low, args.clamp.high);
        }
        lanes.store(output, y);
        output += args.output_stride;
      }
    });
  }
}

}  // namespace edgewise::cpu::micro
