// Depthwise convolution with the instructions that sum four products of bytes.
//
// A *quad* is the bytes of one channel in four adjacent pixels, the last pixel in the lowest byte.
// One instruction multiplies it by four taps, so a 3x3 window takes three instead of nine.
#pragma once

#include "backends/cpu/integer/windows.h"

namespace edgewise::cpu::micro {

/// Puts the channels of the pixel at `p` into one byte of each quad, which is zero so far.
template <typename V, int Byte, int Vectors>
EDGEWISE_INLINE void insert_pixel(Int<V> (&quads)[Vectors], const uint8_t* p, int lanes) {
  if constexpr (requires { V::template insert_pixel<Byte>(quads, p); }) {
    V::template insert_pixel<Byte>(quads, p);
  } else {
    EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
      quads[v] |= (V::widen(p + v * V::kLanes, lanes) ^ V::kForm.flip) << 8 * Byte;
    }
  }
}

template <typename V, int Stride>
[[gnu::flatten]] void make_quads(const QuadRowArgs& arguments) {
  constexpr int kAtOnce = V::kLanes == 4 ? 4 : 2;
  const QuadRowArgs args = arguments;
  uint8_t padding[kAtOnce * V::kLanes];
  __builtin_memset(padding, args.padding, sizeof(padding));
  for_each_group<V, kAtOnce>(args.channels, [&]<int Vectors>(int64_t c, auto lanes) {
    Int<V> quads[Vectors] = {};
    int64_t x = -args.pad_before, offset = x * args.pixel_stride + c;
    const auto move_on = [&]<int Pixels>() {
      EDGEWISE_UNROLL for (Int<V>& quad : quads) quad <<= 8 * Pixels;
      for_each_index<Pixels>([&]<int I>() {
        const bool inside = static_cast<uint64_t>(x++) < static_cast<uint64_t>(args.width);
        insert_pixel<V, Pixels - 1 - I>(quads, inside ? args.input + offset : padding, lanes.count);
        offset += args.pixel_stride;
      });
    };
    move_on.template operator()<4 - Stride>();
    const int64_t plane = args.columns * V::kLanes;
    int32_t* to = args.quads + c * args.columns;
    for (const int32_t* end = to + plane; to != end; to += V::kLanes) {
      move_on.template operator()<Stride>();
      EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) store_ints<V>(to + v * plane, quads[v]);
    }
  });
}

template <typename V>
void make_quad_weights(const QuadWeightsArgs& args) {
  const int8_t* row = args.weights;
  int32_t* to = args.quads;
  for (int64_t c = 0; c < args.channels; c += V::kLanes) {
    int32_t* start = to;
    to += V::kLanes;
    Int<V> total{};
    for (int64_t y = 0; y < args.window_rows; ++y, row += args.taps * V::kLanes) {
      for (int64_t first = 0; first < args.taps; first += 4, to += V::kLanes) {
        Int<V> quad{};
        EDGEWISE_UNROLL for (int i = 0; i < 4; ++i) {
          const Int<V> w =
              first + i < args.taps ? V::widen(row + (first + i) * V::kLanes, V::kLanes) : Int<V>{};
          quad = quad << 8 | (w & 0xff);
          total += w;
        }
        store_ints<V>(to, quad);
      }
    }
    // Flipped inputs are too small by the flip.
    const SomeLanes<V> lanes{lanes_left<V>(args.channels - c)};
    store_ints<V>(start, V::add(load_ints<V>(args.offsets + c, lanes), total * V::kForm.flip));
  }
}

/// Adds one row of the windows of adjacent outputs. A row has `Quads`, which are `Apart` columns
/// from each other.
template <typename V, int Quads, int Apart, int Pixels>
EDGEWISE_INLINE void add_quads(Int<V> (&sums)[Pixels], const float* columns, const float* weights) {
  constexpr int kColumns = Pixels + (Quads - 1) * Apart;
  Int<V> w[Quads];
  load_adjacent<V>(weights, w);
  for_each_index<(kColumns + 3) / 4>([&]<int Four>() {
    constexpr int kFirst = 4 * Four, kCount = kColumns - kFirst < 4 ? kColumns - kFirst : 4;
    Int<V> x[kCount];
    load_adjacent<V>(columns + kFirst * V::kLanes, x);
    EDGEWISE_UNROLL for (int i = 0; i < kCount * Quads; ++i) {
      const int quad = i / kCount, pixel = kFirst + i % kCount - quad * Apart;
      if (pixel >= 0 && pixel < Pixels) sums[pixel] = V::dot(sums[pixel], x[i % kCount], w[quad]);
    }
  });
}

template <typename V, int Quads, int Apart, int Pixels>
[[gnu::flatten]] void quad_windows(const RingArgs& arguments, const PlainRequantization* plain) {
  const RingArgs args = arguments;
  const PlainRequantization to = plain != nullptr ? *plain : PlainRequantization{};
  const auto rounder = rounder_for<V>(to);
  const int64_t columns = quad_columns(args.pixels, Pixels, Quads, Apart);
  for (int64_t c = 0; c < args.channels; c += V::kLanes) {
    const float* start = args.weights + c * (1 + Quads * args.window_rows);
    for (int64_t line = 0; line < args.lines; ++line) {
      const float* const* top = args.rows + line * args.row_step;
      for (int64_t first = 0; first < args.pixels; first += Pixels) {
        Int<V> sums[Pixels];
        EDGEWISE_UNROLL for (Int<V>& sum : sums) sum = reinterpret_cast<Int<V>>(V::load(start));
        const float* const* row = top;
        const float* weights = start + V::kLanes;
        do {
          add_quads<V, Quads, Apart>(sums, *row + c * columns + first * V::kLanes, weights);
          weights += Quads * V::kLanes;
        } while (++row != top + args.window_rows);

        const int64_t at = line * args.line_stride + first * args.pixel_stride + c;
        if (plain != nullptr) {
          const Float<V> scale = V::load(to.scales + c), bias = V::load(to.biases + c);
          store_pixels<Pixels>(rounder, to.output + at, args.pixel_stride, args.pixels - first,
                               [&](int p) { return to_floats<V>(sums[p]) * scale + bias; });
          continue;
        }
        EDGEWISE_UNROLL for (int p = 0; p < Pixels; ++p) {
          if (first + p >= args.pixels) break;
          V::store(args.output + at + p * args.pixel_stride, reinterpret_cast<Float<V>>(sums[p]));
        }
      }
    }
  }
}

template <typename V>
constexpr QuadMicrokernels make_quad_table() noexcept {
  QuadMicrokernels t{.weights = make_quad_weights<V>, .row = {make_quads<V, 1>, make_quads<V, 2>}};
  for_each_index<2 * kTapByTap>([&]<int I>() {
    constexpr WindowShape kShape = kWindowShapes[I / 2];
    constexpr int kQuads = quads_in(kShape.taps);
    t.windows[I / 2][I % 2] = quad_windows < V, kQuads, kQuads == 1 ? 0 : 4 / kShape.stride,
                         kRingPixels[I % 2] > ;
  });
  return t;
}

}  // namespace edgewise::cpu::micro
