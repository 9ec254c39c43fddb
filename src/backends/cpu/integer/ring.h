// A depthwise convolution over a ring that rounds its sums to uint8 while they are in registers.
#pragma once

#include "backends/cpu/integer/scaling.h"
#include "backends/cpu/micro/ring.h"

namespace edgewise::cpu::micro {

template <typename V, int Taps, int Stride, int Pixels>
[[gnu::flatten]] void ring_to_uint8(const RingArgs& args, const PlainRequantization& to) {
  Rounder<V, uint8_t> rounder(to.zero_point);
  rounder.include(to.clamp.low, to.clamp.high);
  for (int64_t c = 0; c < args.channels; c += V::kLanes) {
    const Int<V> offsets = load_ints<V>(to.offsets + c, AllLanes<V>{});
    const float* weights = args.weights + c * Taps * args.window_rows;
    for (int64_t line = 0; line < args.lines; ++line) {
      uint8_t* output = to.output + line * args.line_stride + c;
      for (int64_t left = args.pixels, offset = c; left > 0; left -= Pixels) {
        WindowTile<typename V::Floats, Taps, Stride, Pixels> tile;
        tile.convolve(args, args.rows + line * args.row_step, offset, weights,
                      to_floats<V>(offsets));
        const Float<V> scale = V::load(to.scales + c), bias = V::load(to.biases + c);
        const int64_t stride = args.pixel_stride;
        EDGEWISE_UNROLL for (int first = 0; first < Pixels; first += 4) {
          const auto bytes = rounder.round_four([&](int i) {
            return tile.result(first + i < Pixels ? first + i : Pixels - 1) * scale + bias;
          });
          EDGEWISE_UNROLL for (int i = 0; i < 4; ++i) {
            if (first + i >= Pixels || first + i >= left) break;
            bytes.store_one(output, i);
            output += stride;
          }
        }
        offset += Pixels * Stride * args.pitch;
      }
    }
  }
}

}  // namespace edgewise::cpu::micro
