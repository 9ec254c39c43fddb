#pragma once

#include "backends/cpu/micro/vectors.h"

namespace edgewise::cpu::micro {

template <typename V>
void copy(const MoveArgs<>& arguments) {
  const MoveArgs<> args = arguments;
  for (int64_t row = 0; row < args.rows; ++row) {
    const float* from = args.from + row * args.from_stride;
    float* to = args.to + row * args.to_stride;
    for_each_vector<V>(args.columns,
                       [&](int64_t i, auto lanes) { lanes.store(to + i, lanes.load(from + i)); });
  }
}

/// Swaps the two off-diagonal blocks in every square of side 2 * Side, then in smaller ones.
template <typename V, int Side = V::kLanes / 2, int... Lane>
EDGEWISE_INLINE void transpose_square(Float<V> (&rows)[V::kLanes],
                                      std::integer_sequence<int, Lane...> lanes) {
  EDGEWISE_UNROLL for (int i = 0; i < V::kLanes; ++i) {
    if ((i & Side) != 0) continue;
    const Float<V> upper = rows[i], lower = rows[i + Side];
    rows[i] = shuffle<V, ((Lane & Side) != 0 ? V::kLanes + Lane - Side : Lane)...>(upper, lower);
    rows[i + Side] =
        shuffle<V, ((Lane & Side) != 0 ? V::kLanes + Lane : Lane + Side)...>(upper, lower);
  }
  if constexpr (Side > 1) transpose_square<V, Side / 2>(rows, lanes);
}

/// Interleaves a vector from each of three planes. Once each is shuffled, every element is in the
/// lane where it will be stored.
template <typename V, int... Lane>
EDGEWISE_INLINE void interleave_three(float* to, const float* from, int64_t plane_stride,
                                      std::integer_sequence<int, Lane...> /*lanes*/) {
  constexpr int kLanes = V::kLanes;
  constexpr int kThird =
      kLanes % 3 == 1 ? (2 * kLanes + 1) / 3 : (kLanes + 1) / 3;  // Modulo kLanes.
  Float<V> planes[3];
  for_each_index<3>([&]<int C>() {
    const Float<V> x = V::load(from + C * plane_stride);
    planes[C] = shuffle<V, ((Lane + kLanes - C) * kThird % kLanes)...>(x, x);
  });
  for_each_index<3>([&]<int I>() {
    const Float<V> two =
        shuffle<V, ((I * kLanes + Lane) % 3 == 1 ? kLanes + Lane : Lane)...>(planes[0], planes[1]);
    V::store(to + I * kLanes,
             shuffle<V, ((I * kLanes + Lane) % 3 == 2 ? kLanes + Lane : Lane)...>(two, planes[2]));
  });
}

template <typename V>
[[gnu::flatten]] void transpose(const MoveArgs<>& arguments) {
  MoveArgs<> args = arguments;
  if (args.columns == 3 && args.to_stride == 3) {  // The colours of a photo.
    for (; args.rows >= V::kLanes; args.rows -= V::kLanes) {
      interleave_three<V>(args.to, args.from, args.from_stride, LaneIndices<V>{});
      args.from += V::kLanes;
      args.to += 3 * V::kLanes;
    }
  }
  for_each_vector<V>(args.rows, [&](int64_t top, auto height) {
    for_each_vector<V>(args.columns, [&](int64_t left, auto width) {
      Float<V> square[V::kLanes];
      EDGEWISE_UNROLL for (int j = 0; j < V::kLanes; ++j) {
        const float* from = args.from + (left + j) * args.from_stride + top;
        square[j] = j < width.count ? height.load(from) : Float<V>{};
      }
      transpose_square<V>(square, LaneIndices<V>{});
      EDGEWISE_UNROLL for (int i = 0; i < V::kLanes; ++i) {
        if (i < height.count) width.store(args.to + (top + i) * args.to_stride + left, square[i]);
      }
    });
  });
}

}  // namespace edgewise::cpu::micro
