// Reductions, and what is built on them.
#pragma once

#include "backends/cpu/micro/math.h"

namespace edgewise::cpu::micro {

/// Long sums are taken in blocks of this many terms for each lane, which bounds their error.
inline constexpr int64_t kSumBlock = 256;

/// Folds `term(index, lanes)` over a row, and gives the result in each lane.
template <typename V, Fold F, typename Term>
EDGEWISE_INLINE Float<V> fold_row(int64_t columns, const Term& term) {
  constexpr int64_t kBlock = kSumBlock * V::kLanes;
  Float<V> total = V::splat(kNeutral<F>);
  for (int64_t first = 0; first < columns; first += kBlock) {
    Float<V> block = V::splat(kNeutral<F>);
    for_each_vector<V>(columns - first < kBlock ? columns - first : kBlock,
                       [&](int64_t i, auto lanes) {
                         const Float<V> x = lanes.fill_rest(term(first + i, lanes), kNeutral<F>);
                         block = fold<V, F>(block, x);
                       });
    total = fold<V, F>(total, block);
  }
  return fold_lanes<V, F>(total);
}

/// For results that lie side by side. Memory is read in order, a few elements of all at a time.
template <typename V, Fold F>
EDGEWISE_INLINE void reduce_across(const ReduceArgs& args) {
  const int64_t block = args.elements > kSumBlock * kSumBlock ? 4 * kSumBlock : 32;
  for (int64_t first = 0; first < args.elements; first += block) {
    const bool last = args.elements - first <= block;
    const int64_t count = last ? args.elements - first : block;
    for_each_group<V, 4>(args.results, [&]<int Vectors>(int64_t i, auto lanes) {
      const float* x = args.x + first * args.element_stride + i;
      Float<V> totals[Vectors];
      EDGEWISE_UNROLL for (Float<V>& total : totals) total = V::splat(kNeutral<F>);
      for (int64_t j = 0; j < count; ++j, x += args.element_stride) {
        EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
          totals[v] = fold<V, F>(totals[v], lanes.load(x + v * V::kLanes));
        }
      }
      float* y = args.y + i;
      EDGEWISE_UNROLL for (Float<V> total : totals) {
        if (first > 0) total = fold<V, F>(total, lanes.load(y));
        lanes.store(y, last ? total * args.scale : total);
        y += V::kLanes;
      }
    });
  }
}

template <typename V, Fold F>
[[gnu::flatten]] void reduce(const ReduceArgs& arguments) {
  const ReduceArgs args = arguments;
  if (args.element_stride != 1) return reduce_across<V, F>(args);
  for (int64_t row = 0; row < args.results; ++row) {
    const float* x = args.x + row * args.result_stride;
    const auto element = [&](int64_t i, auto lanes) { return lanes.load(x + i); };
    args.y[row] = fold_row<V, F>(args.elements, element)[0] * args.scale;
  }
}

template <typename V>
[[gnu::flatten]] void softmax(const SoftmaxArgs& arguments) {
  const SoftmaxArgs args = arguments;
  for (int64_t row = 0; row < args.rows; ++row) {
    const float *x = args.x[row], *mask = args.mask == nullptr ? nullptr : args.mask[row];
    float* y = args.y[row];
    const auto score = [&](int64_t i, auto lanes) {
      const Float<V> added = mask == nullptr ? Float<V>{} : lanes.load(mask + i);
      const Float<V> sum = V::fma(lanes.load(x + i), V::splat(args.scale), added);
      if (args.fill == nullptr) return sum;
      return added <= args.cutoff ? V::max(V::splat(*args.fill), added) : sum;
    };
    const Float<V> largest = fold_row<V, Fold::kMax>(args.columns, score);
    const Float<V> total = fold_row<V, Fold::kSum>(args.columns, [&](int64_t i, auto lanes) {
      const Float<V> weight = exp<V>(score(i, lanes) - largest);
      lanes.store(y + i, weight);
      return weight;
    });
    const Float<V> share = 1 / total;
    for_each_vector<V>(args.columns, [&](int64_t i, auto lanes) {
      lanes.store(y + i, lanes.load(y + i) * share);
    });
  }
}

/// Elements are taken relative to the first, so that a large common offset costs no accuracy.
template <typename V>
[[gnu::flatten]] void layer_norm(const LayerNormArgs& arguments) {
  const LayerNormArgs args = arguments;
  const auto count = static_cast<float>(args.columns);
  for (int64_t row = 0; row < args.rows; ++row) {
    const float* x = args.x[row];
    float* y = args.y[row];
    const float origin = args.centres ? x[0] : 0;
    const auto shifted = [&](int64_t i, auto lanes) { return lanes.load(x + i) - origin; };
    const Float<V> mean =
        args.centres ? fold_row<V, Fold::kSum>(args.columns, shifted) / count : Float<V>{};
    const Float<V> squares = fold_row<V, Fold::kSum>(args.columns, [&](int64_t i, auto lanes) {
      const Float<V> deviation = shifted(i, lanes) - mean;
      return deviation * deviation;
    });
    const Float<V> factor = 1 / V::sqrt(squares / count + args.epsilon);
    for_each_vector<V>(args.columns, [&](int64_t i, auto lanes) {
      const Float<V> normal = (shifted(i, lanes) - mean) * factor;
      lanes.store(y + i, V::fma(normal, lanes.load(args.scale + i), lanes.load(args.bias + i)));
    });
  }
}

}  // namespace edgewise::cpu::micro
