// GEMMs on block weights. Sums are integers within a block, and floats across blocks.
#pragma once

#include "backends/cpu/integer/layer.h"
#include "backends/cpu/micro/math.h"

namespace edgewise::cpu::micro {

/// Vector `Half` of `a` and `b`, with the even lanes of each eight before the odd ones.
template <typename V, int Half, int... Lane>
EDGEWISE_INLINE Float<V> evens_first(Float<V> a, Float<V> b,
                                     std::integer_sequence<int, Lane...> /*lanes*/) {
  constexpr auto kSource = [](int i) { return i / 8 * 8 + i % 4 * 2 + i % 8 / 4; };
  return shuffle<V, kSource(Half * V::kLanes + Lane)...>(a, b);
}

template <typename V, int Bits>
void round_blocks(InputBlock* to, const float* from, int64_t blocks) {
  constexpr int kVectors = InputBlock::kSize / V::kLanes;
  constexpr float kRounder = 0x1.8p23F;
  for (; blocks > 0; --blocks, ++to, from += InputBlock::kSize) {
    // As integers, magnitudes are in order, and NaN is the largest.
    Int<V> bits = reinterpret_cast<Int<V>>(V::splat(1e-30F));
    Float<V> x[kVectors];
    EDGEWISE_UNROLL for (int v = 0; v < kVectors; ++v) {
      x[v] = V::load(from + v * V::kLanes);
      const auto size = reinterpret_cast<Int<V>>(abs<V>(x[v]));
      bits = size > bits ? size : bits;
    }
    const Float<V> largest = fold_lanes<V, Fold::kMax>(reinterpret_cast<Float<V>>(bits));
    EDGEWISE_UNROLL for (int v = 0; v < kVectors && Bits == 4; v += 2) {
      const Float<V> first = x[v];
      x[v] = evens_first<V, 0>(first, x[v + 1], LaneIndices<V>{});
      x[v + 1] = evens_first<V, 1>(first, x[v + 1], LaneIndices<V>{});
    }
    const float factor = 127 / largest[0];
    Float<V> total{};
    EDGEWISE_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Float<V> rounded = x[v] * factor + kRounder;  // Its lowest byte is the code.
      V::narrow(reinterpret_cast<uint8_t*>(to->codes) + v * V::kLanes,
                reinterpret_cast<Int<V>>(rounded), V::kLanes);
      total += rounded - kRounder;
    }
    const bool is_finite = largest[0] < kInfinity;
    to->scale = is_finite ? largest[0] / 127 : __builtin_nanf("");
    to->centring =
        is_finite ? static_cast<int32_t>(fold_lanes<V, Fold::kSum>(total)[0]) * -(1 << (Bits - 1))
                  : 0;
  }
}

/// For vector `v` of a panel's block, the weights that meet InputBlock::codes from `k` on.
template <typename V, int Bits>
EDGEWISE_INLINE Int<V> block_weights(const uint8_t* codes, int k, int v) {
  Int<V> w;
  __builtin_memcpy(&w, codes + (k * Bits / 32 * kBlockPanel + v * V::kLanes) * 4, sizeof(w));
  if constexpr (Bits == 4) {
    using Words = typename VectorOf<uint16_t, sizeof(w)>::Type;
    w = reinterpret_cast<Int<V>>(reinterpret_cast<Words>(w) >> (k % 8) & 0x0f0f);
  }
  return V::template BlockDot<Bits>::prepare(w);
}

/// The integer sums of one block, which live in registers.
template <typename V, int Bits, int Rows, int Vectors>
class BlockSums {
  using Dot = typename V::template BlockDot<Bits>;

 public:
  EDGEWISE_INLINE BlockSums(const InputBlock* const (&a)[Rows], const uint8_t* codes) : a_(a) {
    EDGEWISE_UNROLL for (int k = 0; k < InputBlock::kSize; k += 8) add(a, k, codes);
  }

  /// Those of vector `v` of the panel, for each row.
  EDGEWISE_INLINE void get(int v, Int<V> (&sums)[Rows]) const {
    EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      sums[r] = Dot::finish(sums_[r][v]) + (Dot::kCentres ? 0 : a_[r]->centring);
    }
  }

 private:
  /// Adds the products of eight inputs of each row, from `k` on.
  EDGEWISE_INLINE void add(const InputBlock* const (&a)[Rows], int k, const uint8_t* codes) {
    EDGEWISE_UNROLL for (int i = k; i < k + 8; i += 4) {
      Int<V> weights[Vectors];
      EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) weights[v] =
          block_weights<V, Bits>(codes, i, v);
      EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
        int32_t four;
        __builtin_memcpy(&four, a[r]->codes + i, sizeof(four));
        EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
          auto sum = reinterpret_cast<Float<V>>(Dot::dot(sums_[r][v], weights[v], Int<V>{} + four));
          keep_in_register<V>(sum);  // Or GCC regroups the additions, and runs out of registers.
          sums_[r][v] = reinterpret_cast<Int<V>>(sum);
        }
      }
    }
  }

  const InputBlock* const (&a_)[Rows];
  Int<V> sums_[Rows][Vectors] = {};
};

/// Computes `height` rows of one panel, from `row` on. That is at most `Rows`.
template <typename V, int Bits, int Rows>
[[gnu::noinline]] void block_tile(const BlockGemmArgs& args, int height, int64_t row,
                                  int64_t panel) {
  if constexpr (Rows > 1) {
    if (height < Rows) return block_tile<V, Bits, Rows - 1>(args, height, row, panel);
  }
  constexpr int kVectors = kBlockPanel / V::kLanes;
  constexpr int kBlockBytes = kBlockPanel * InputBlock::kSize * Bits / 8;
  // Weights come from memory, which must be asked long before.
  constexpr int kBlocksAhead = 4096 / kBlockBytes;
  const int64_t blocks = args.blocks;
  const uint8_t* codes = args.codes + panel * blocks * kBlockBytes;
  const uint16_t* scales = args.scales + panel * blocks * kBlockPanel;
  const int64_t ahead = args.rows > Rows ? blocks : kBlocksAhead;
  const InputBlock* a[Rows];
  EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) a[r] = args.a + (row + r) * blocks;

  Float<V> totals[Rows][kVectors] = {};
  for (int64_t left = blocks; left > 0; --left, codes += kBlockBytes, scales += kBlockPanel) {
    EDGEWISE_UNROLL for (int i = 0; i < kBlockBytes; i += 64) {
      __builtin_prefetch(codes + ahead * kBlockBytes + i, 0, Rows > 1 ? 2 : 3);
    }
    __builtin_prefetch(scales + ahead * kBlockPanel, 0, Rows > 1 ? 2 : 3);
    const BlockSums<V, Bits, Rows, kVectors> block(a, codes);
    EDGEWISE_UNROLL for (int v = 0; v < kVectors; ++v) {
      Int<V> sums[Rows];
      block.get(v, sums);
      EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
        const Float<V> scale = V::load_halves(scales + v * V::kLanes) * a[r]->scale;
        totals[r][v] = V::Floats::fma(to_floats<V>(sums[r]), scale, totals[r][v]);
      }
    }
    EDGEWISE_UNROLL for (const InputBlock*& row : a)++ row;
  }

  EDGEWISE_UNROLL for (int v = 0; v < kVectors; ++v) {
    const int64_t column = panel * kBlockPanel + v * V::kLanes, at = args.c_offset + column;
    if (column >= args.columns) break;
    const int lanes = lanes_left<V>(args.columns - column);
    EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      Float<V> y =
          V::Floats::fma(totals[r][v], V::load(args.factors + column), V::load(args.bias + column));
      if (args.other != nullptr) {
        const Float<V> other = V::load(args.other[row + r] + at, lanes);
        y = args.multiplies ? y * other : y + other;
      }
      V::store(args.c[row + r] + at, y, lanes);
    }
  }
}

template <typename V, int Bits>
void block_gemm(const BlockGemmArgs& args) {
  for (int64_t panel = 0; panel * kBlockPanel < args.columns; ++panel) {
    for_even_tiles<V, V::kBlockRows>(args.rows, [&](int height, int64_t row, int64_t end) {
      for (; row < end; row += height) block_tile<V, Bits, V::kBlockRows>(args, height, row, panel);
    });
  }
}

}  // namespace edgewise::cpu::micro
