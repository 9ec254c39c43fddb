#pragma once

#include "backends/cpu/integer/blocks.h"

namespace edgewise::cpu::micro {

/// Rows x Vectors sums, which live in registers.
template <typename V, int Rows, int Vectors>
class DotTile {
 public:
  EDGEWISE_INLINE explicit DotTile(const Int<V> (&start)[Vectors]) {
    EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) sums_[r][v] = start[v];
    }
  }

  /// Adds the products of the group at byte `k` of each row of A.
  EDGEWISE_INLINE void multiply(const uint8_t* const (&a)[Rows], int64_t k, const int8_t* b) {
    Int<V> weights[Vectors];
    EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
      weights[v] = V::load_weights(b + v * V::kLanes * V::kForm.group * V::kWeightBytes);
    }
    EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      int32_t group;
      __builtin_memcpy(&group, a[r] + k, sizeof(group));
      EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
        sums_[r][v] = V::dot(sums_[r][v], Int<V>{} + group, weights[v]);
      }
    }
  }

  /// The same for a whole vector of each row.
  EDGEWISE_INLINE void multiply_vector(const uint8_t* const (&a)[Rows], int64_t k, const int8_t* b,
                                       int64_t b_stride) {
    Int<V> x[Rows];
    EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r)
        __builtin_memcpy(&x[r], a[r] + k, sizeof(Int<V>));
    multiply_lanes(x, b, b_stride, LaneIndices<V>{});
  }

  EDGEWISE_INLINE Int<V> sum(int r, int v) const { return sums_[r][v]; }

 private:
  template <int Lane, int... Later>
  EDGEWISE_INLINE void multiply_lanes(const Int<V> (&x)[Rows], const int8_t* b, int64_t b_stride,
                                      std::integer_sequence<int, Lane, Later...> /*lanes*/) {
    Int<V> weights[Vectors];
    load_adjacent<V>(b, weights);
    EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
      EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
        sums_[r][v] = V::template dot_lane<Lane>(sums_[r][v], x[r], weights[v]);
      }
    }
    if constexpr (sizeof...(Later) > 0)
      multiply_lanes(x, b + b_stride, b_stride, std::integer_sequence<int, Later...>{});
  }

  Int<V> sums_[Rows][Vectors];
};

/// Computes rows `row` to `end` in tiles of `height` rows, which is at most `Rows`.
template <typename V, int Rows, int Vectors>
[[gnu::noinline]] const char* dot_tiles(const DotArgs& args, const Int<V> (&start)[Vectors],
                                        int height, int64_t row, int64_t end, const char* ahead) {
  if constexpr (Rows > 1) {
    if (height < Rows) return dot_tiles<V, Rows - 1, Vectors>(args, start, height, row, end, ahead);
  }
  constexpr int64_t kStep = V::kForm.group * V::kForm.input_bytes;
  const int64_t b_stride = args.b_stride, prefetch_step = args.prefetch_step;
  for (; row < end; row += Rows) {
    DotTile<V, Rows, Vectors> tile(start);
    const uint8_t* a[Rows];
    EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) a[r] = args.a[row + r] + args.a_offset;
    const int8_t* b = args.b;
    const Segment* segment = args.segments;
    do {
      int64_t k = segment->offset;
      const int64_t stop = k + segment->depth * kStep;
      if constexpr (V::kForm.access != RowAccess::kBroadcast) {
        constexpr int64_t kVector = sizeof(Int<V>);
        for (; k <= stop - kVector; k += kVector, b += kVector / kStep * b_stride) {
          fetch_ahead<V>(ahead, kVector / kStep * prefetch_step);
          tile.multiply_vector(a, k, b, b_stride);
        }
        if (k == stop) continue;
      }
      do {
        __builtin_prefetch(ahead, 0, 2);
        ahead += prefetch_step;
        tile.multiply(a, k, b);
        b += b_stride;
      } while ((k += kStep) != stop);
    } while (++segment != args.segments + args.segment_count);
    const int64_t stride = args.sums_stride;
    int32_t* sums = args.sums + row * stride;
    EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
        store_ints<V>(sums + r * stride + v * V::kLanes, tile.sum(r, v));
      }
    }
  }
  return ahead;
}

/// Flipped inputs are 128 too small, so this adds 128 times the sum of each column's weights.
template <typename V, int Vectors>
EDGEWISE_INLINE void make_up_for_flip(const DotArgs& args, Int<V> (&start)[Vectors]) {
  Int<V> totals[Vectors] = {};
  const int8_t* b = args.b;
  for (int64_t s = 0; s < args.segment_count; ++s) {
    for (int64_t k = 0; k < args.segments[s].depth; ++k, b += args.b_stride) {
      EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
        const Int<V> weights = V::load_weights(b + v * V::kLanes * V::kForm.group);
        totals[v] = V::dot(totals[v], Int<V>{} + 0x40404040, weights);
      }
    }
  }
  EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) start[v] =
      V::add(start[v], V::add(totals[v], totals[v]));
}

template <typename V, int Vectors>
void dot(const DotArgs& args) {
  Int<V> start[Vectors];
  EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
    const int count = v < Vectors - 1 ? V::kLanes : static_cast<int>(args.columns) - v * V::kLanes;
    start[v] = load_ints<V>(args.offsets + v * V::kLanes, SomeLanes<V>{count});
  }
  if constexpr (V::kForm.flip != 0) make_up_for_flip<V>(args, start);
  constexpr int kRows = tile_rows(V::kRegisters - kSpareIntegerRegisters, Vectors, V::kForm.access);
  const auto* ahead = static_cast<const char*>(args.prefetch);
  for_even_tiles<V, kRows>(args.rows, [&](int height, int64_t first, int64_t end) {
    ahead = dot_tiles<V, kRows, Vectors>(args, start, height, first, end, ahead);
  });
}

template <typename V>
void stage(uint8_t* to, const uint8_t* from, int64_t count) {
  using Bytes = typename VectorOf<uint8_t, sizeof(Int<V>) / V::kForm.input_bytes>::Type;
  using Words = typename VectorOf<uint16_t, sizeof(Int<V>)>::Type;
  constexpr int64_t kCount = sizeof(Bytes);
  if (count < kCount) {
    for (int64_t i = 0; i < count; ++i) {
      to[i * V::kForm.input_bytes] = from[i] ^ V::kForm.flip;
      if constexpr (V::kForm.input_bytes == 2) to[2 * i + 1] = 0;
    }
    return;
  }
  for (int64_t next = 0; next < count; next += kCount) {
    const int64_t i = next + kCount <= count ? next : count - kCount;
    Bytes bytes;
    __builtin_memcpy(&bytes, from + i, kCount);
    if constexpr (V::kForm.input_bytes == 2) {
      const Words words = __builtin_convertvector(bytes, Words);
      __builtin_memcpy(to + 2 * i, &words, sizeof(words));
    } else {
      bytes ^= V::kForm.flip;
      __builtin_memcpy(to + i, &bytes, kCount);
    }
  }
}

template <typename V>
constexpr DotMicrokernels make_dot_table() noexcept {
  DotMicrokernels t{.stage = stage<V>,
                    .round_blocks = {round_blocks<V, 4>, round_blocks<V, 8>},
                    .block_gemm = {block_gemm<V, 4>, block_gemm<V, 8>}};
  for_each_index<kMaxTileVectors>([&]<int I>() { t.dot[I] = dot<V, I + 1>; });
  return t;
}

}  // namespace edgewise::cpu::micro
