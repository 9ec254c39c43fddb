#pragma once

#include "backends/cpu/integer/blocks.h"
#include "backends/cpu/integer/quads.h"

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
    EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      x[r] = load_ints<V>(reinterpret_cast<const int32_t*>(a[r] + k), AllLanes<V>{});
    }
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

/// Whether a GEMM's tile can round its sums to uint8 while they are in registers.
template <typename V>
constexpr bool kRoundsTiles = V::kForm.input_bytes == 1;

template <typename V, int Rows, int Vectors>
EDGEWISE_INLINE void round_tile(const DotTile<V, Rows, Vectors>& tile, const DotArgs& args,
                                const Rounder<V, uint8_t>& rounder, int64_t row) {
  constexpr int kCount = Rows * Vectors;
  Float<V> scales[Vectors], biases[Vectors];
  EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
    scales[v] = V::load(args.plain->scales + v * V::kLanes);
    biases[v] = V::load(args.plain->biases + v * V::kLanes);
  }
  uint8_t* rows[Rows];
  Float<V> values[kCount];
  EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
    rows[r] = static_cast<uint8_t*>(args.y[row + r]) + args.y_offset;
    EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
      values[r * Vectors + v] = to_floats<V>(tile.sum(r, v)) * scales[v] + biases[v];
    }
  }
  const auto place = [&](int i) { return rows[i / Vectors] + i % Vectors * V::kLanes; };
  for_each_index<(kCount + 3) / 4>([&]<int Four>() {
    constexpr int kFirst = 4 * Four, kOwn = kCount - kFirst < 4 ? kCount - kFirst : 4;
    if constexpr (kRoundsFour<V>) {
      const auto bytes = rounder.round_four([&](int i) { return values[kFirst + i % kOwn]; });
      for_each_index<kOwn>([&]<int I>() {
        constexpr int kEven = I / 2 * 2;
        if constexpr (kEven + 1 == kOwn || (kFirst + kEven + 1) % Vectors == 0) {
          bytes.store_one(place(kFirst + I), I);
        } else if constexpr (I == kEven) {
          bytes.store_pair(place(kFirst + I), I / 2);
        }
      });
    } else {
      for_each_index<kOwn>(
          [&]<int I>() { rounder.store(place(kFirst + I), values[kFirst + I], V::kLanes); });
    }
  });
}

/// Computes rows `row` to `end` in tiles of `height` rows, which is at most `Rows`.
template <typename V, int Rows, int Vectors>
[[gnu::noinline, gnu::flatten]] const char* dot_tiles(const DotArgs& args,
                                                      const Int<V> (&start)[Vectors],
                                                      const Rounder<V, uint8_t>& rounder,
                                                      int height, int64_t row, int64_t end,
                                                      const char* ahead) {
  if constexpr (Rows > 1) {
    if (height < Rows)
      return dot_tiles<V, Rows - 1, Vectors>(args, start, rounder, height, row, end, ahead);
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
    if constexpr (kRoundsTiles<V>) {
      if (args.plain != nullptr) {
        round_tile(tile, args, Rounder(rounder), row);
        continue;
      }
    }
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
  const auto rounder = rounder_for<V>(args.plain != nullptr ? *args.plain : PlainRequantization{});
  constexpr int kRows = tile_rows(V::kRegisters - kSpareIntegerRegisters, Vectors, V::kForm.access);
  const auto* ahead = static_cast<const char*>(args.prefetch);
  for_even_tiles<V, kRows>(args.rows, [&](int height, int64_t first, int64_t end) {
    ahead = dot_tiles<V, kRows, Vectors>(args, start, rounder, height, first, end, ahead);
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

/// A fourth input, which only pads the pixel, is left as it comes: its weights are zero.
template <typename V, int Pitch>
void stage_three_planes(uint8_t* to, const uint8_t* from, int64_t plane_stride, int64_t pixels) {
  using Bytes = typename VectorOf<uint8_t, kPlanePixels>::Type;
  using Words = typename VectorOf<uint16_t, 2 * kPlanePixels>::Type;
  const auto stage_part = [&]<int Start, int... Lane>(const Bytes(&x)[3], uint8_t* start,
                                                      std::integer_sequence<int, Lane...>) {
    const Bytes two =
        shuffle<V, ((Start + Lane) / Pitch + (Start + Lane) % Pitch % 2 * kPlanePixels)...>(x[0],
                                                                                            x[1]);
    const Bytes all =
        shuffle<V, ((Start + Lane) % Pitch == 2 ? kPlanePixels + (Start + Lane) / Pitch : Lane)...>(
            two, x[2]);
    if constexpr (V::kForm.input_bytes == 2) {
      const Words words = __builtin_convertvector(all, Words);
      __builtin_memcpy(start + int64_t{2} * Start, &words, sizeof(words));
    } else {
      const Bytes flipped = all ^ V::kForm.flip;
      __builtin_memcpy(start + Start, &flipped, sizeof(flipped));
    }
  };
  for (int64_t next = 0; next < pixels; next += kPlanePixels) {
    const int64_t first = next + kPlanePixels <= pixels ? next : pixels - kPlanePixels;
    Bytes x[3];
    EDGEWISE_UNROLL for (int c = 0; c < 3; ++c) {
      __builtin_memcpy(&x[c], from + c * plane_stride + first, sizeof(Bytes));
    }
    for_each_index<Pitch>([&]<int Part>() {
      stage_part.template operator()<Part * kPlanePixels>(
          x, to + first * Pitch * V::kForm.input_bytes,
          std::make_integer_sequence<int, kPlanePixels>{});
    });
  }
}

template <typename V>
constexpr DotMicrokernels make_dot_table() noexcept {
  DotMicrokernels t{.stage = stage<V>,
                    .stage_three_planes = {stage_three_planes<V, 3>, stage_three_planes<V, 4>},
                    .round_blocks = {round_blocks<V, 4>, round_blocks<V, 8>},
                    .block_gemm = {block_gemm<V, 4>, block_gemm<V, 8>}};
  for_each_index<kMaxTileVectors>([&]<int I>() { t.dot[I] = dot<V, I + 1>; });
  if constexpr (V::kForm.input_bytes == 1) t.quads = make_quad_table<V>();
  return t;
}

}  // namespace edgewise::cpu::micro
