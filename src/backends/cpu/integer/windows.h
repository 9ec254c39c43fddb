// Depthwise convolution and pooling in int8.
#pragma once

#include "backends/cpu/integer/scaling.h"
#include "backends/cpu/micro/window.h"

namespace edgewise::cpu::micro {

template <typename V, typename T>
[[gnu::flatten]] void int8_to_floats(const MoveArgs<T>& arguments) {
  const MoveArgs<T> args = arguments;
  for_each_group<V, 2>(args.columns, [&]<int Vectors>(int64_t i, auto lanes) {
    const T* from = args.from + i;
    float* to = args.to + i;
#pragma GCC unroll 2
    for (int64_t row = 0; row < args.rows; ++row, from += args.from_stride, to += args.to_stride) {
      EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
        V::store(to + v * V::kLanes, to_floats<V>(V::widen(from + v * V::kLanes, lanes.count)));
      }
    }
  });
}

template <typename V>
void int8_sliding_window(const Int8WindowArgs& arguments) {
  const Int8WindowArgs args = arguments;
  const Int<V> padding = Int<V>{} + args.padding;
  for (int64_t first = 0, group = 0; first < args.pixels; first += kWindowPixels, ++group) {
    const int64_t origin = args.input_offset + first * args.column_stride;
    for_each_vector<V>(args.channels, [&](int64_t c, auto lanes) {
      Int<V> sums[kWindowPixels];
      const Int<V> start = load_ints<V>(args.offsets + c, lanes);
      EDGEWISE_UNROLL for (Int<V>& sum : sums) sum = start;
      for (int64_t i = 0; i < args.run_count; ++i) {
        const TapRun& run = args.runs[i];
        const uint32_t mask = i >= args.first_inside && i < args.end_inside ? run.masks[group] : 0;
        const int8_t* weights = args.weights + c * args.taps + run.weights * V::kLanes;
        const Int<V> w = V::widen(weights, V::kLanes);
        const uint8_t* column = args.input + (origin + run.input + c);
        EDGEWISE_UNROLL for (int p = 0; p < kWindowPixels; ++p, column += args.column_stride) {
          const Int<V> x = (mask >> p & 1U) != 0 ? V::widen(column, lanes.count) : padding;
          sums[p] = V::multiply_add(sums[p], x, w);
        }
      }
      EDGEWISE_UNROLL for (int p = 0; p < kWindowPixels; ++p) {
        store_ints<V>(args.sums + (first + p) * args.sums_stride + c, sums[p]);
      }
    });
  }
}

/// Rounds the vectors `value(0)` to `value(Pixels - 1)`, and stores at most `count` of them.
template <int Pixels, typename V, typename Value>
EDGEWISE_INLINE void store_pixels(const Rounder<V, uint8_t>& rounder, uint8_t* output,
                                  int64_t stride, int64_t count, const Value& value) {
  EDGEWISE_UNROLL for (int first = 0; first < Pixels; first += 4) {
    const int in_group = Pixels - first < 4 ? Pixels - first : 4;
    if constexpr (kRoundsFour<V>) {
      if (count >= first + in_group) [[likely]] {
        const auto bytes =
            rounder.round_four([&](int i) { return value(first + (i < in_group ? i : 0)); });
        EDGEWISE_UNROLL for (int i = 0; i < in_group; ++i, output += stride) {
          bytes.store_one(output, i);
        }
        continue;
      }
    }
    EDGEWISE_UNROLL for (int i = first; i < first + in_group; ++i, output += stride) {
      if (i >= count) return;
      rounder.store(output, value(i), V::kLanes);
    }
  }
}

/// Like ring_windows(), but it rounds its sums to uint8 while they are in registers.
template <typename V, int Taps, int Stride, int Pixels>
[[gnu::flatten]] void ring_to_uint8(const RingArgs& args, const PlainRequantization& to) {
  const auto rounder = rounder_for<V>(to);
  for (int64_t c = 0; c < args.channels; c += V::kLanes) {
    const Int<V> offsets = load_ints<V>(to.offsets + c, AllLanes<V>{});
    const float* weights = args.weights + c * Taps * args.window_rows;
    for (int64_t line = 0; line < args.lines; ++line) {
      uint8_t* output = to.output + line * args.line_stride + c;
      for_each_window_tile<Stride, Pixels>(args, c, [&](int64_t offset, int64_t left) {
        WindowTile<typename V::Floats, Taps, Stride, Pixels> tile;
        tile.convolve(args, args.rows + line * args.row_step, offset, weights,
                      to_floats<V>(offsets));
        const Float<V> scale = V::load(to.scales + c), bias = V::load(to.biases + c);
        store_pixels<Pixels>(rounder, output, args.pixel_stride, left,
                             [&](int p) { return tile.result(p) * scale + bias; });
        output += Pixels * args.pixel_stride;
      });
    }
  }
}

/// The last vector overlaps the one before. Rows that are shorter than one take narrower vectors.
template <typename V, int Width = sizeof(Int<V>)>
void max_of_rows(uint8_t* y, const uint8_t* const* rows, int64_t count, int64_t columns) {
  if constexpr (Width > 1) {
    if (columns < Width) return max_of_rows<V, Width / 2>(y, rows, count, columns);
  }
  using Bytes = typename VectorOf<uint8_t, Width>::Type;
  for (int64_t next = 0; next < columns; next += Width) {
    const int64_t i = next + Width <= columns ? next : columns - Width;
    Bytes largest{};
    for (int64_t row = 0; row < count; ++row) {
      Bytes x;
      __builtin_memcpy(&x, rows[row] + i, Width);
      largest = x > largest ? x : largest;
    }
    __builtin_memcpy(y + i, &largest, Width);
  }
}

template <typename V>
void sum_of_rows(int32_t* sums, const uint8_t* x, int64_t stride, int64_t count, int64_t columns) {
  constexpr int64_t kBlock = 64;  // Rows that stay in cache from one vector to the next.
  for (int64_t first = 0; first < count; first += kBlock) {
    const int64_t end = first + kBlock < count ? first + kBlock : count;
    for_each_vector<V>(columns, [&](int64_t i, auto lanes) {
      Int<V> total = first == 0 ? Int<V>{} : load_ints<V>(sums + i, AllLanes<V>{});
      for (int64_t row = first; row < end; ++row)
        total += V::widen(x + row * stride + i, lanes.count);
      store_ints<V>(sums + i, total);
    });
  }
}

}  // namespace edgewise::cpu::micro
