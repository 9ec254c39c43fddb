// GEMMs on 16-bit floats, which go in words of two.
//
// A vector layer for bfloat16 has an fma() that multiplies words and adds both products to a
// float32 sum, so the float32 tile serves it. One for float16 has a type `Half` for twice as many
// sums, fma_half<Lane>() and narrow().
#pragma once

#include "backends/cpu/micro/gemm.h"

namespace edgewise::cpu::micro {

/// As many 16-bit floats as a vector has lanes.
template <typename V>
using Narrowed = typename VectorOf<uint16_t, 2 * V::kLanes>::Type;

template <typename V>
inline constexpr bool kIsFloat16 = requires {
  typename V::Half;
};

/// Adds `rows` rows of float16 sums, which are `stride` apart, to the bias and the addend.
template <typename V, int Vectors>
[[gnu::noinline]] void finish_halves(const GemmArgs& arguments, int64_t row, int64_t rows,
                                     const uint16_t* sums, int64_t stride) {
  const GemmArgs args = arguments;
  const GemmTile<V, 1, Vectors> start(args.bias, args.columns);
  for (const int64_t end = row + rows; row < end; ++row, sums += stride) {
    GemmTile<V, 1, Vectors> tile = start;
    tile.add_halves(sums);
    tile.finish(args, row);
  }
}

/// GemmTile's counterpart with sums in float16. Each vector of them has two vectors of B for a word
/// of A: one for its first half, and one for its second.
template <typename V, int Rows, int Vectors>
class Float16Tile {
 public:
  EDGEWISE_INLINE Float16Tile(const float* /*bias*/, int64_t /*columns*/) {
    EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) sums_[r][v] = typename V::Half{};
    }
  }

  EDGEWISE_INLINE void multiply(const float* const (&a)[Rows], int64_t k, const float* b) {
    Float<V> x[Rows];
    EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) x[r] = V::splat(a[r][k]);
    multiply_word<0>(x, b);
  }

  template <int... Word>
  EDGEWISE_INLINE void multiply(const float* const (&a)[Rows], int64_t k, const float* b,
                                int64_t b_stride, std::integer_sequence<int, Word...> /*words*/) {
    Float<V> x[Rows];
    EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) x[r] = V::load(a[r] + k);
    ((multiply_word<Word>(x, b), b += b_stride), ...);
  }

  EDGEWISE_INLINE void finish(const GemmArgs& args, int64_t row) const {
    constexpr int kWidth = 2 * Vectors * V::kLanes;
    uint16_t sums[Rows * kWidth];
    EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
        const typename V::Half sum = sums_[r][v];
        __builtin_memcpy(sums + r * kWidth + 2 * v * V::kLanes, &sum, sizeof(sum));
      }
    }
    const bool fills_last_vector = args.columns > kWidth - V::kLanes;
    (fills_last_vector ? finish_halves<V, 2 * Vectors>
                       : finish_halves<V, 2 * Vectors - 1>)(args, row, Rows, sums, kWidth);
  }

 private:
  template <int Word>
  EDGEWISE_INLINE void multiply_word(const Float<V> (&x)[Rows], const float* b) {
    EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
      Float<V> weights[2];
      load_adjacent<V>(b + 2 * v * V::kLanes, weights);
      EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
        sums_[r][v] = V::template fma_half<2 * Word>(x[r], weights[0], sums_[r][v]);
      }
      EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
        sums_[r][v] = V::template fma_half<2 * Word + 1>(x[r], weights[1], sums_[r][v]);
      }
    }
  }

  typename V::Half sums_[Rows][Vectors];
};

/// Rounds to the nearest, and ties to even.
template <typename V>
EDGEWISE_INLINE Narrowed<V> narrowed(Float<V> x) {
  if constexpr (kIsFloat16<V>) {
    return V::narrow(x);
  } else {
    using Bits = typename VectorOf<uint32_t, sizeof(x)>::Type;
    const auto bits = reinterpret_cast<Bits>(x);
    const Bits rounded = bits + 0x7fff + (bits >> 16 & 1), nan = bits | 0x400000;
    // NOLINTNEXTLINE(misc-redundant-expression)
    return __builtin_convertvector((x == x ? rounded : nan) >> 16, Narrowed<V>);
  }
}

template <typename V>
void narrow(const NarrowArgs& arguments) {
  const NarrowArgs args = arguments;
  for (int64_t row = 0; row < args.rows; ++row) {
    const float* from = args.from + row * args.row_stride;
    float* to = args.to + row * args.to_stride;
    int64_t i = 0;
    const auto narrow_vectors = [&]<int Vectors>() {
      constexpr int kCount = Vectors * V::kLanes;
      for (; args.column_stride == 1 && i + kCount <= args.columns; i += kCount) {
        Float<V> x[Vectors];
        load_adjacent<V>(from + i, x);
        EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
          const Narrowed<V> y = narrowed<V>(x[v]);
          __builtin_memcpy(to + i / 2 + v * V::kLanes / 2, &y, sizeof(y));
        }
      }
    };
    narrow_vectors.template operator()<4>();
    narrow_vectors.template operator()<1>();
    for (; i < args.columns; i += 2) {
      const float second = i + 1 < args.columns ? from[(i + 1) * args.column_stride] : 0;
      const Narrowed<V> y = narrowed<V>(Float<V>{from[i * args.column_stride], second});
      __builtin_memcpy(to + i / 2, &y, sizeof(float));
    }
  }
}

template <typename V>
constexpr HalfMicrokernels make_half_table() noexcept {
  HalfMicrokernels t{.narrow = narrow<V>};
  for_each_index<kMaxTileVectors>([&]<int I>() {
    if constexpr (kIsFloat16<V>) {
      t.gemm[I] = gemm<V, I + 1, Float16Tile>;
    } else {
      t.gemm[I] = gemm<V, I + 1>;
    }
  });
  return t;
}

}  // namespace edgewise::cpu::micro
