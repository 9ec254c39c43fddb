// Winograd's F(2, 3) in integers. With weights transformed at twice their size on each axis, every
// value is whole, and the results are exactly four times the sums.
#pragma once

#include "backends/cpu/integer/layer.h"

namespace edgewise::cpu::micro {

/// The layer `V`, for products of signed 16-bit inputs and weights.
template <typename V>
struct OnWords : V {
  static constexpr int kWeightBytes = 2;
  static Int<V> load_weights(const int8_t* p) {
    return load_ints<V>(reinterpret_cast<const int32_t*>(p), AllLanes<V>{});
  }
  static Int<V> dot(Int<V> sums, Int<V> x, Int<V> w) { return V::dot_words(sums, x, w); }
};

template <typename V>
void int8_winograd_input(int16_t* transformed, int64_t position_stride,
                         const uint8_t* const* pixels, int64_t channels) {
  using Words = typename VectorOf<int16_t, sizeof(Int<V>)>::Type;
  using Bytes = typename VectorOf<uint8_t, sizeof(Words) / 2>::Type;
  constexpr int64_t kCount = sizeof(Bytes);
  const auto transform = [](const Words(&d)[4], int i) {
    return i == 0 ? d[0] - d[2] : i == 1 ? d[1] + d[2] : i == 2 ? d[2] - d[1] : d[1] - d[3];
  };
  for (int64_t next = 0; next < channels; next += kCount) {
    const int64_t c = next + kCount <= channels ? next : channels - kCount;
    Words half[4][4];
    EDGEWISE_UNROLL for (int y = 0; y < 4; ++y) {
      Words d[4];
      EDGEWISE_UNROLL for (int x = 0; x < 4; ++x) {
        Bytes bytes;
        __builtin_memcpy(&bytes, pixels[4 * y + x] + c, kCount);
        d[x] = __builtin_convertvector(bytes, Words);
      }
      EDGEWISE_UNROLL for (int x = 0; x < 4; ++x) half[x][y] = transform(d, x);
    }
    EDGEWISE_UNROLL for (int position = 0; position < 16; ++position) {
      const Words t = transform(half[position % 4], position / 4);
      __builtin_memcpy(transformed + position * position_stride + c, &t, sizeof(t));
    }
  }
}

template <typename V>
[[gnu::flatten]] void int8_winograd_output(const Int8WinogradOutputArgs& arguments) {
  using Wrapping = typename VectorOf<uint32_t, sizeof(Int<V>)>::Type;
  const Int8WinogradOutputArgs args = arguments;
  const auto transform = [](const Wrapping(&m)[4], int i) {
    return i == 0 ? m[0] + m[1] + m[2] : m[1] - m[2] - m[3];
  };
  for_each_vector<V>(args.columns, [&](int64_t c, auto lanes) {
    const Int<V> offsets = load_ints<V>(args.offsets + c, lanes);
    for (int64_t tile = 0; tile < args.tiles; ++tile) {
      Wrapping half[2][4];
      EDGEWISE_UNROLL for (int y = 0; y < 4; ++y) {
        Wrapping m[4];
        EDGEWISE_UNROLL for (int x = 0; x < 4; ++x) {
          __builtin_memcpy(&m[x],
                           args.products + ((4 * y + x) * args.tiles + tile) * args.stride + c,
                           sizeof(Wrapping));
        }
        EDGEWISE_UNROLL for (int x = 0; x < 2; ++x) half[x][y] = transform(m, x);
      }
      EDGEWISE_UNROLL for (int i = 0; i < 4; ++i) {
        const int y = i / 2, x = i % 2;
        const Int<V> sums = reinterpret_cast<Int<V>>(transform(half[x], y)) >> 2;
        store_ints<V>(args.sums + (2 * (y * args.tiles + tile) + x) * args.stride + c,
                      V::add(sums, offsets));
      }
    }
  });
}

}  // namespace edgewise::cpu::micro
