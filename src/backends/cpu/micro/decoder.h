// What the attention of a decoder needs beside the GEMM.
#pragma once

#include "backends/cpu/micro/rows.h"

namespace edgewise::cpu::micro {

template <typename V, int... Lane>
EDGEWISE_INLINE Float<V> signed_neighbours(Float<V> x,
                                           std::integer_sequence<int, Lane...> /*lanes*/) {
  return shuffle<V, (Lane % 2 == 0 ? Lane + 1 : V::kLanes + Lane - 1)...>(-x, x);
}

template <typename V>
[[gnu::flatten]] void rotary(const RotaryArgs& arguments) {
  const RotaryArgs args = arguments;
  const auto turn = [&](int64_t i, auto lanes, Float<V> x, Float<V> partner) {
    lanes.store(args.y + i,
                V::fma(partner, lanes.load(args.sin + i), x * lanes.load(args.cos + i)));
  };
  const int64_t half = args.turned / 2;
  for_each_vector<V>(args.interleaved ? args.turned : half, [&](int64_t i, auto lanes) {
    const Float<V> x = lanes.load(args.x + i);
    if (args.interleaved) return turn(i, lanes, x, signed_neighbours<V>(x, LaneIndices<V>{}));
    const Float<V> second = lanes.load(args.x + half + i);
    turn(i, lanes, x, -second);
    turn(half + i, lanes, second, x);
  });
}

template <typename V>
[[gnu::flatten]] PartialSoftmax exponentiate(float* x, const float* mask, int64_t count,
                                             float scale) {
  const auto score = [&](int64_t i, auto lanes) {
    return V::fma(lanes.load(x + i), V::splat(scale),
                  mask == nullptr ? Float<V>{} : lanes.load(mask + i));
  };
  // Where all scores are minus infinity, their weights must be 0 and not NaN.
  const Float<V> largest = V::max(V::splat(-__FLT_MAX__), fold_row<V, Fold::kMax>(count, score));
  const Float<V> total = fold_row<V, Fold::kSum>(count, [&](int64_t i, auto lanes) {
    const Float<V> weight = exp<V>(score(i, lanes) - largest);
    lanes.store(x + i, weight);
    return weight;
  });
  return {largest[0], total[0]};
}

template <typename V>
void widen_halves(float* to, const uint16_t* from, int64_t count, const void* next) {
  constexpr int64_t kLine = 32;
  int64_t i = 0;
  for (; i + kLine <= count; i += kLine) {
    __builtin_prefetch(static_cast<const uint16_t*>(next) + i, 0, 2);
    EDGEWISE_UNROLL for (int j = 0; j < kLine; j += V::kLanes)
        V::store(to + i + j, V::load_halves(from + i + j));
  }
  for (; i < count; i += V::kLanes) V::store(to + i, V::load_halves(from + i));
}

}  // namespace edgewise::cpu::micro
