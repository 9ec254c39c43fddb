#pragma once

#include "backends/cpu/micro/vectors.h"
#include "backends/cpu/micro/winograd_points.h"

namespace edgewise::cpu::micro {

/// The polynomial `products[row]`, of the given degree, applied to every second element of `d`.
template <typename V, int M>
EDGEWISE_INLINE Float<V> apply_product(int row, int degree, const Float<V>* d) {
  Float<V> sum = d[2 * degree];
  EDGEWISE_UNROLL for (int n = 0; n < degree; ++n) {
    sum = V::fma(V::splat(kWinograd<M>.products[row][n]), d[2 * n], sum);
  }
  return sum;
}

template <typename V, int M>
EDGEWISE_INLINE void transform_input(const Float<V> (&d)[M + 2], Float<V> (&t)[M + 2]) {
  constexpr int kPairs = M / 2;
  t[0] = apply_product<V, M>(kPairs, kPairs, d);
  t[M + 1] = apply_product<V, M>(kPairs, kPairs, d + 1);
  EDGEWISE_UNROLL for (int i = 0; i < kPairs; ++i) {
    const Float<V> even = apply_product<V, M>(i, kPairs - 1, d + 2);
    const Float<V> odd = apply_product<V, M>(i, kPairs - 1, d + 1);
    const float point = kWinograd<M>.powers[i][1];
    t[2 * i + 1] = V::fma(V::splat(point), odd, even);
    t[2 * i + 2] = V::fma(V::splat(-point), odd, even);
  }
}

template <typename V, int M>
EDGEWISE_INLINE void transform_output(const Float<V> (&t)[M + 2], Float<V> (&y)[M]) {
  EDGEWISE_UNROLL for (int i = 0; i < M / 2; ++i) {
    const Float<V> parts[2] = {t[2 * i + 1] + t[2 * i + 2], t[2 * i + 1] - t[2 * i + 2]};
    EDGEWISE_UNROLL for (int n = 0; n < M; ++n) {
      const Float<V> power = V::splat(kWinograd<M>.powers[i][n]);
      y[n] = i == 0 ? power * parts[n % 2] : V::fma(power, parts[n % 2], y[n]);
    }
  }
  y[0] += t[0];
  y[M - 1] += t[M + 1];
}

template <typename V, int M>
[[gnu::flatten]] void winograd_input(const WinogradInputArgs& arguments) {
  constexpr int kSide = M + 2;
  const WinogradInputArgs args = arguments;
  Float<V> squares{};
  for_each_vector<V>(args.channels, [&](int64_t c, auto lanes) {
    Float<V> half[kSide][kSide];
    for (int y = 0; y < kSide; ++y) {
      Float<V> d[kSide];
      EDGEWISE_UNROLL for (int x = 0; x < kSide; ++x) {
        d[x] = lanes.load(args.pixels[y * kSide + x] + c);
      }
      Float<V> row = d[0] * d[0];
      EDGEWISE_UNROLL for (int x = 1; x < kSide; ++x) row = V::fma(d[x], d[x], row);
      squares += row;
      transform_input<V, M>(d, half[y]);
    }
    for (int x = 0; x < kSide; ++x) {
      Float<V> d[kSide], t[kSide];
      EDGEWISE_UNROLL for (int y = 0; y < kSide; ++y) d[y] = half[y][x];
      transform_input<V, M>(d, t);
      EDGEWISE_UNROLL for (int y = 0; y < kSide; ++y) {
        V::store(args.transformed + (y * kSide + x) * args.position_stride + c, t[y]);
      }
    }
  });
  *args.energy = fold_lanes<V, Fold::kSum>(squares)[0];
}

template <typename V>
void energy(const EnergyArgs& args) {
  for (int64_t i = 0; i < args.count; ++i) {
    Float<V> squares{};
    for_each_vector<V>(args.channels, [&](int64_t c, auto lanes) {
      const Float<V> x = lanes.load(args.pixels[i] + c);
      squares = V::fma(x, x, squares);
    });
    args.energies[i] = fold_lanes<V, Fold::kSum>(squares)[0];
  }
}

template <typename V, int M>
[[gnu::flatten]] void winograd_output(const WinogradOutputArgs& arguments) {
  constexpr int kSide = M + 2;
  const WinogradOutputArgs args = arguments;
  for_each_vector<V>(args.channels, [&](int64_t c, auto lanes) {
    Float<V> half[kSide][M];
    for (int x = 0; x < kSide; ++x) {
      Float<V> t[kSide];
      EDGEWISE_UNROLL for (int y = 0; y < kSide; ++y) {
        t[y] = V::load(args.transformed + (y * kSide + x) * args.position_stride + c);
      }
      transform_output<V, M>(t, half[x]);
    }
    const Float<V> bias = lanes.load(args.bias + c);
    for (int y = 0; y < M; ++y) {
      Float<V> t[kSide], sums[M];
      EDGEWISE_UNROLL for (int x = 0; x < kSide; ++x) t[x] = half[x][y];
      transform_output<V, M>(t, sums);
      EDGEWISE_UNROLL for (int x = 0; x < M; ++x) {
        Float<V> sum = sums[x] + bias;
        if (args.addend != nullptr) sum += lanes.load(args.addend[y * M + x] + args.offset + c);
        lanes.store(args.pixels[y * M + x] + args.offset + c, clamp<V>(sum, args.clamp));
      }
    }
  });
}

}  // namespace edgewise::cpu::micro
