// Depthwise convolution and pooling, over images as they lie or over the padded rows of a ring.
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

/// The results for `Pixels` adjacent outputs in one vector of channels, which live in registers.
template <typename V, int Taps, int Stride, int Pixels>
class WindowTile {
 public:
  /// Each input is loaded once for all the outputs that see it.
  EDGEWISE_INLINE void convolve(const RingArgs& args, const float* const* rows, int64_t offset,
                                const float* weights, Float<V> start) {
    EDGEWISE_UNROLL for (Float<V>& result : results_) result = start;
    const int64_t pitch = args.pitch;
    const float* const* end = rows + args.window_rows;
    do {
      Float<V> w[Taps];
      EDGEWISE_UNROLL for (int t = 0; t < Taps; ++t) w[t] = V::load(weights + t * V::kLanes);
      weights += Taps * V::kLanes;
      const float* column = *rows + offset;
      EDGEWISE_UNROLL for (int j = 0; j < kColumns; ++j) {
        Float<V> x = V::load(column);
        keep_in_register<V>(x);
        column += pitch;
#ifdef __x86_64__  // It has too few registers for a pointer to each column.
        asm("" : "+r"(column));
#endif
        EDGEWISE_UNROLL for (int p = 0; p < Pixels; ++p) {
          const int t = j - p * Stride;
          if (t >= 0 && t < Taps) results_[p] = V::fma(x, w[t], results_[p]);
        }
      }
    } while (++rows != end);
  }

  /// For square windows. It goes down each column first, which neighbouring windows share.
  EDGEWISE_INLINE void take_largest(const RingArgs& args, const float* const* rows,
                                    int64_t offset) {
    EDGEWISE_UNROLL for (int j = 0; j < kColumns; ++j, offset += args.pitch) {
      Float<V> x = V::load(rows[0] + offset);
      EDGEWISE_UNROLL for (int y = 1; y < Taps; ++y) {
        x = fold<V, Fold::kMax>(x, V::load(rows[y] + offset));
      }
      EDGEWISE_UNROLL for (int p = 0; p < Pixels; ++p) {
        const int t = j - p * Stride;
        if (t >= 0 && t < Taps) results_[p] = t == 0 ? x : fold<V, Fold::kMax>(results_[p], x);
      }
    }
  }

  EDGEWISE_INLINE void limit(float low, float high) {
    EDGEWISE_UNROLL for (Float<V>& result : results_) result = clamp<V>(result, low, high);
  }

  EDGEWISE_INLINE void add_to_integers(Int<V> offsets) {
    EDGEWISE_UNROLL for (Float<V>& result : results_) {
      const Int<V> whole = __builtin_convertvector(result, Int<V>);
      result = reinterpret_cast<Float<V>>(wrapping_add<V>(whole, offsets));
    }
  }

  EDGEWISE_INLINE Float<V> result(int pixel) const { return results_[pixel]; }

  EDGEWISE_INLINE void store(float* to, int64_t stride, int64_t pixels, int lanes) const {
    if (pixels >= Pixels && lanes == V::kLanes) [[likely]] {
      EDGEWISE_UNROLL for (int p = 0; p < Pixels; ++p, to += stride) V::store(to, results_[p]);
      return;
    }
    Float<V> in_memory[Pixels];
    EDGEWISE_UNROLL for (int p = 0; p < Pixels; ++p) in_memory[p] = results_[p];
    const int64_t count = pixels < Pixels ? pixels : Pixels;
#pragma GCC unroll 1
    for (int p = 0; p < count; ++p) {
      V::store(to + p * stride, in_memory[p], lanes);
    }
  }

 private:
  static constexpr int kColumns = (Pixels - 1) * Stride + Taps;

  Float<V> results_[Pixels];
};

/// Calls `body(offset, left)` for each tile along a line, in the vector of channels from `c` on.
/// `offset` is that of the tile's inputs in their rows, and `left` counts its pixels and all later.
template <int Stride, int Pixels, typename Body>
EDGEWISE_INLINE void for_each_window_tile(const RingArgs& args, int64_t c, const Body& body) {
  for (int64_t left = args.pixels, offset = c; left > 0; left -= Pixels) {
    body(offset, left);
    offset += Pixels * Stride * args.pitch;
  }
}

/// Its rows are padded already, and so need no masks.
template <typename V, Fold F, int Taps, int Stride, int Pixels>
void ring_windows(const RingArgs& args) {
  for (int64_t line = 0; line < args.lines; ++line) {
    const float* const* rows = args.rows + line * args.row_step;
    for (int64_t c = 0; c < args.channels; c += V::kLanes) {
      const int lanes = lanes_left<V>(args.channels - c);
      const Float<V> bias = F == Fold::kMax ? Float<V>{} : V::load(args.bias + c, lanes);
      const float* weights = F == Fold::kMax ? nullptr : args.weights + c * Taps * args.window_rows;
      float* output = args.output + line * args.line_stride + c;
      for_each_window_tile<Stride, Pixels>(
          args, c, [&](int64_t offset, int64_t left) __attribute__((always_inline)) {
            WindowTile<V, Taps, Stride, Pixels> tile;
            if constexpr (F == Fold::kMax) {
              tile.take_largest(args, rows, offset);
            } else {
              tile.convolve(args, rows, offset, weights, args.gives_integers ? Float<V>{} : bias);
              if (args.gives_integers) tile.add_to_integers(reinterpret_cast<Int<V>>(bias));
              if (args.clamp.active) tile.limit(args.clamp.low, args.clamp.high);
            }
            tile.store(output, args.pixel_stride, left, lanes);
            output += Pixels * args.pixel_stride;
          });
    }
  }
}

}  // namespace edgewise::cpu::micro
