#pragma once

#include "backends/cpu/micro/vectors.h"

namespace edgewise::cpu::micro {

template <typename V>
inline constexpr RowAccess kRowAccess = requires {
  V::template fma_lane<0>;
}
? RowAccess::kLanes : RowAccess::kBroadcast;

/// Rows x Vectors sums, which live in registers.
template <typename V, int Rows, int Vectors>
class GemmTile {
 public:
  EDGEWISE_INLINE GemmTile(const float* bias, int64_t columns)
      : last_lanes_(static_cast<int>(columns) - (Vectors - 1) * V::kLanes) {
    EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
      const Float<V> start = bias == nullptr ? Float<V>{} : load(bias, v);
      EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) sums_[r][v] = start;
    }
  }

  /// Adds the outer product of column `k` of A and one row of B.
  EDGEWISE_INLINE void multiply(const float* const (&a)[Rows], int64_t k, const float* b) {
    Float<V> weights[Vectors];
    EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) weights[v] = V::load(b + v * V::kLanes);
    EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      const Float<V> x = V::splat(a[r][k]);
      EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
        sums_[r][v] = V::fma(x, weights[v], sums_[r][v]);
      }
    }
  }

  /// The same for the columns from `k` on, one for each lane.
  template <int... Lane>
  EDGEWISE_INLINE void multiply(const float* const (&a)[Rows], int64_t k, const float* b,
                                int64_t b_stride, std::integer_sequence<int, Lane...> /*lanes*/) {
    Float<V> x[Rows];
    EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) x[r] = V::load(a[r] + k);
    ((multiply_lane<Lane>(x, b), b += b_stride), ...);
  }

  /// Adds one row of float16 sums.
  EDGEWISE_INLINE void add_halves(const uint16_t* sums) requires(Rows == 1) {
    EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
      sums_[0][v] += V::load_halves(sums + v * V::kLanes);
    }
  }

  /// Writes the rows of C from `row` on.
  EDGEWISE_INLINE void finish(const GemmArgs& args, int64_t row) {
    // Arm has no masks, so code for a part of a vector is long. Few layers need it.
    if constexpr (kRowAccess<V> == RowAccess::kLanes && Rows > 1) {
      if (last_lanes_ != V::kLanes) [[unlikely]] {
        float sums[Rows * Vectors * V::kLanes];
        EDGEWISE_UNROLL for (int i = 0; i < Rows * Vectors; ++i) {
          V::store(sums + i * V::kLanes, sums_[i / Vectors][i % Vectors]);
        }
        return GemmTile<V, 1, Vectors>::finish_each(args, row, Rows, sums);
      }
    }
    if (args.addend != nullptr) add(args.addend + row, args.c_offset);
    if (args.clamp.active) limit(args.clamp.low, args.clamp.high);
    store(args.c + row, args.c_offset);
  }

  [[gnu::noinline]] static void finish_each(const GemmArgs& args, int64_t row, int rows,
                                            const float* sums) {
    for (int r = 0; r < rows; ++r, sums += Vectors * V::kLanes) {
      GemmTile(sums, args.columns).finish(args, row + r);
    }
  }

  EDGEWISE_INLINE void add(const float* const* rows, int64_t offset) {
    EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) sums_[r][v] += load(rows[r] + offset, v);
    }
  }

  EDGEWISE_INLINE void limit(float low, float high) {
    EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
        sums_[r][v] = clamp<V>(sums_[r][v], low, high);
      }
    }
  }

  EDGEWISE_INLINE void store(float* const* rows, int64_t offset) const {
    EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      float* row = rows[r] + offset;
      EDGEWISE_UNROLL for (int v = 0; v < Vectors - 1; ++v) {
        V::store(row + v * V::kLanes, sums_[r][v]);
      }
      V::store(row + (Vectors - 1) * V::kLanes, sums_[r][Vectors - 1], last_lanes_);
    }
  }

 private:
  template <int Lane>
  EDGEWISE_INLINE void multiply_lane(const Float<V> (&x)[Rows], const float* b) {
    Float<V> weights[Vectors];
    load_adjacent<V>(b, weights);
    EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
      EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
        sums_[r][v] = V::template fma_lane<Lane>(x[r], weights[v], sums_[r][v]);
      }
    }
  }

  EDGEWISE_INLINE Float<V> load(const float* row, int v) const {
    const float* p = row + v * V::kLanes;
    return v == Vectors - 1 ? V::load(p, last_lanes_) : V::load(p);
  }

  int last_lanes_;
  Float<V> sums_[Rows][Vectors];
};

/// Computes rows `row` to `end` in tiles of `height` rows, which is at most `Rows`.
template <typename V, template <typename, int, int> class Tile, int Rows, int Vectors>
[[gnu::noinline]] const char* gemm_tiles(const GemmArgs& args, int height, int64_t row, int64_t end,
                                         const char* ahead) {
  if constexpr (Rows > 1) {
    if (height < Rows) return gemm_tiles<V, Tile, Rows - 1, Vectors>(args, height, row, end, ahead);
  }
  // On AVX2 a step is so short that its bookkeeping shows, if two threads share the core. So a few
  // prefetches are made beforehand, and not one in each step.
  constexpr bool kHasLeanLoop = V::kLanes == 8 && Rows * Vectors >= 8;
  constexpr int64_t kMostBytesAtOnce = 1280;
  const int64_t b_stride = args.b_stride;
  const int64_t prefetch_step = args.prefetch_step;
  for (; row < end; row += Rows) {
    Tile<V, Rows, Vectors> tile(args.bias, args.columns);
    const float* a[Rows];
    EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) a[r] = args.a[row + r] + args.a_offset;
    const float* b = args.b;
    const Segment* segment = args.segments;
    do {
      int64_t k = segment->offset;
      const int64_t stop = k + segment->depth, bytes = segment->depth * prefetch_step;
      if (kHasLeanLoop && bytes <= kMostBytesAtOnce) {
        for (int64_t i = 0; i < bytes; i += 64) __builtin_prefetch(ahead + i, 0, 2);
        ahead += bytes;
#pragma GCC unroll 2
        for (; k != stop; ++k, b += b_stride) tile.multiply(a, k, b);
        continue;
      }
      if constexpr (kRowAccess<V> == RowAccess::kLanes) {
        for (; k <= stop - V::kLanes; k += V::kLanes, b += V::kLanes * b_stride) {
          fetch_ahead<V>(ahead, V::kLanes * prefetch_step);
          tile.multiply(a, k, b, b_stride, LaneIndices<V>{});
        }
        if (k == stop) continue;
      }
      do {
        __builtin_prefetch(ahead, 0, 2);
        ahead += prefetch_step;
        tile.multiply(a, k, b);
        b += b_stride;
      } while (++k != stop);
    } while (++segment != args.segments + args.segment_count);
    tile.finish(args, row);
  }
  return ahead;
}

template <typename V, int Vectors, template <typename, int, int> class Tile = GemmTile>
void gemm(const GemmArgs& args) {
  constexpr int kRows = tile_rows(V::kRegisters, Vectors, kRowAccess<V>);
  const auto* ahead = static_cast<const char*>(args.prefetch);
  for_even_tiles<V, kRows>(args.rows, [&](int height, int64_t first, int64_t end) {
    ahead = gemm_tiles<V, Tile, kRows, Vectors>(args, height, first, end, ahead);
  });
}

template <typename V, int Vectors, int... Panel>
EDGEWISE_INLINE void row_gemm_panels(const RowGemmArgs& arguments,
                                     std::integer_sequence<int, Panel...> /*panels*/) {
  constexpr int64_t kWidth = int64_t{Vectors} * V::kLanes;
  const GemmArgs& args = arguments.first;
  const auto start = [&](int panel) {
    return GemmTile<V, 1, Vectors>(args.bias == nullptr ? nullptr : args.bias + panel * kWidth,
                                   kWidth);
  };
  GemmTile<V, 1, Vectors> tiles[kRowPanels] = {start(Panel)...};
  const float* const a[] = {*args.a + args.a_offset};
  const float* b = args.b;
  for (const Segment* segment = args.segments; segment != args.segments + args.segment_count;
       ++segment) {
    for (int64_t k = segment->offset; k < segment->offset + segment->depth; ++k, b += kWidth) {
      EDGEWISE_UNROLL for (int i = 0; i < kRowPanels; ++i) {
        tiles[i].multiply(a, k, b + i * arguments.panel_stride);
      }
    }
  }
  EDGEWISE_UNROLL for (int i = 0; i < kRowPanels; ++i) {
    if (args.addend != nullptr) tiles[i].add(args.addend, args.c_offset + i * kWidth);
    if (args.clamp.active) tiles[i].limit(args.clamp.low, args.clamp.high);
    tiles[i].store(args.c, args.c_offset + i * kWidth);
  }
}

template <typename V, int Vectors>
void row_gemm(const RowGemmArgs& arguments) {
  row_gemm_panels<V, Vectors>(arguments, std::make_integer_sequence<int, kRowPanels>{});
}

template <typename V>
void find_nonzeros(const NonzeroArgs& arguments) {
  const NonzeroArgs args = arguments;
  for (int64_t row = 0; row < args.rows; ++row) {
    for (int64_t i = 0; i < args.segment_count; ++i) {
      const float* a = args.a[row] + args.segments[i].offset;
      uint64_t mask = 0;
      for_each_vector<V>(args.segments[i].depth, [&](int64_t k, auto lanes) {
        mask |= uint64_t{V::nonzero_lanes(lanes.load(a + k))} << k;
      });
      args.masks[i * args.rows + row] = mask;
    }
  }
}

/// Skips the zeros of A. A tile is one row, so each weight is loaded for one multiply.
template <typename V, int Vectors>
void sparse_gemm(const SparseArgs& arguments) {
  const GemmArgs args = arguments.gemm;
  const auto* ahead = static_cast<const char*>(args.prefetch);
  for (int64_t row = 0; row < args.rows; ++row) {
    const float* a = args.a[row] + args.a_offset;
    Float<V> sums[Vectors];
    const float* start =
        args.addend != nullptr ? args.addend[row] + arguments.addend_offset : args.bias;
    EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) sums[v] = V::load(start + v * V::kLanes);
    if (args.addend != nullptr && args.bias != nullptr) {
      EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) sums[v] +=
          V::load(args.bias + v * V::kLanes);
    }
    for (int64_t bytes = 0; bytes < args.prefetch_step; bytes += 64, ahead += 64) {
      __builtin_prefetch(ahead, 0, 2);
    }
    for (uint64_t mask = arguments.masks[row]; mask != 0; mask &= mask - 1) {
      const auto k = static_cast<unsigned>(__builtin_ctzll(mask));
      const Float<V> x = V::splat(a[k]);
      const float* b = args.b + k * args.b_stride;
      asm("" : "+r"(b));  // An address with an index costs Intel's cores an operation more.
      EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
        sums[v] = V::fma(x, V::load(b + v * V::kLanes), sums[v]);
      }
    }
    if (args.clamp.active) {
      EDGEWISE_UNROLL for (Float<V>& sum : sums) sum =
          clamp<V>(sum, args.clamp.low, args.clamp.high);
    }
    float* c = args.c[row] + args.c_offset;
    EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) V::store(c + v * V::kLanes, sums[v]);
  }
}

template <typename V>
int64_t multiply_only(int64_t rounds, float& seed) {
  constexpr int kChains = V::kRegisters - 4;
  const Float<V> factor = V::splat(0.5F), term = V::splat(seed);
  Float<V> chains[kChains];
  EDGEWISE_UNROLL for (int i = 0; i < kChains; ++i) chains[i] = term + static_cast<float>(i);
  for (int64_t round = 0; round < rounds; ++round) {
    EDGEWISE_UNROLL for (Float<V>& chain : chains) chain = V::fma(chain, factor, term);
  }
  Float<V> total{};
  EDGEWISE_UNROLL for (const Float<V>& chain : chains) total += chain;
  seed = fold_lanes<V, Fold::kSum>(total)[0] / (2 * kChains * V::kLanes);
  return rounds * kChains * V::kLanes;
}

}  // namespace edgewise::cpu::micro
