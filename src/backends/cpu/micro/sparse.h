// GEMMs that skip the zeros of A. A tile is one row, so each weight is loaded for one multiply.
#pragma once

#include "backends/cpu/micro/vectors.h"

namespace edgewise::cpu::micro {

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

}  // namespace edgewise::cpu::micro
