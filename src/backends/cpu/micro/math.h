// Functions of a vector. All keep NaN, and are within 2e-6 of exact, relative to results above 1.
#pragma once

#include "backends/cpu/micro/vectors.h"

namespace edgewise::cpu::micro {

/// The coefficients start at the constant term.
template <typename V, typename... Higher>
EDGEWISE_INLINE Float<V> polynomial(Float<V> x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return V::splat(constant);
  } else {
    return V::fma(polynomial<V>(x, higher...), x, V::splat(constant));
  }
}

template <typename V>
EDGEWISE_INLINE Float<V> abs(Float<V> x) {
  return reinterpret_cast<Float<V>>(reinterpret_cast<Int<V>>(x) & 0x7fffffff);
}

/// Results below 2e-38 are zero.
template <typename V>
EDGEWISE_INLINE Float<V> exp(Float<V> x) {
  // exp(x) = 2^(n - 1) * 2 exp(r), for n = round(x / ln 2). Adding kRounder leaves the biased
  // exponent of 2^(n - 1) in the low bits: 0, which means zero, up to 255, which means infinity.
  constexpr float kRounder = 0x1.8p23F + 126;
  x = clamp<V>(x, -87.5F, 89.5F);
  const Float<V> rounded = V::fma(x, V::splat(1.44269504F), V::splat(kRounder));
  const auto scale = reinterpret_cast<Float<V>>((reinterpret_cast<Int<V>>(rounded) & 255) << 23);
  const Float<V> n = rounded - kRounder;
  const Float<V> r = V::fma(n, V::splat(2.12194440e-4F), V::fma(n, V::splat(-0.693359375F), x));
  return scale * polynomial<V>(r, 2.F, 2.F, 1.F, 1.F / 3, 1.F / 12, 1.F / 60, 1.F / 360);
}

template <typename V>
EDGEWISE_INLINE Float<V> expm1(Float<V> x) {
  const Float<V> series = x * polynomial<V>(x, 1.F, 1.F / 2, 1.F / 6, 1.F / 24, 1.F / 120);
  return abs<V>(x) < 0.125F ? series : exp<V>(x) - 1;
}

/// log(1 + x), for x from -0.5 to 1. It is 2 atanh(x / (2 + x)).
template <typename V>
EDGEWISE_INLINE Float<V> log1p(Float<V> x) {
  const Float<V> s = x / (2 + x);
  return s * polynomial<V>(s * s, 2.F, 2.F / 3, 2.F / 5, 2.F / 7, 2.F / 9, 2.F / 11, 2.F / 13);
}

template <typename V>
EDGEWISE_INLINE Float<V> log(Float<V> x) {
  // x = 2^n * m, with m from sqrt(1/2) to sqrt(2). Subnormal numbers are made normal first.
  constexpr int kRootHalf = 0x3f3504f3, kRounderBits = 0x4b400000;
  const Int<V> tiny = x < 0x1p-126F;
  const Int<V> bits = reinterpret_cast<Int<V>>(abs<V>(tiny ? x * 0x1p23F : x)) - kRootHalf;
  const auto m = reinterpret_cast<Float<V>>((bits & 0x7fffff) + kRootHalf);
  const Float<V> n =
      reinterpret_cast<Float<V>>((bits >> 23) - (tiny & 23) + kRounderBits) - 0x1.8p23F;
  const Float<V> y = x < kInfinity ? V::fma(n, V::splat(0.693147181F), log1p<V>(m - 1)) : x;
  return x > 0 ? y : x == 0 ? V::splat(-kInfinity) : V::splat(__builtin_nanf(""));
}

template <typename V>
EDGEWISE_INLINE Float<V> softplus(Float<V> x) {
  return V::max(Float<V>{}, x) + log1p<V>(exp<V>(-abs<V>(x)));
}

template <typename V>
EDGEWISE_INLINE Float<V> mish(Float<V> x) {
  // tanh(log(1 + e)) = n / (n + 2), for n = e * (e + 2).
  const Float<V> e = exp<V>(V::min(V::splat(20), x)), n = e * (e + 2);
  return x * (n / (n + 2));
}

/// The sigmoid of gain * x. Results below 1e-37 are zero.
template <typename V>
EDGEWISE_INLINE Float<V> sigmoid(Float<V> x, float gain = 1) {
  // exp(-gain * x) = 2^n * 2^r, as in exp(). With 2^r as p(r) / p(-r), for a p of degree 2, one
  // division serves both that and the sigmoid.
  constexpr float kRounder = 0x1.8p23F + 127;
  const Float<V> t = clamp<V>(x * (gain * -1.44269504F), -127, 128);
  const Float<V> rounded = t + kRounder, r = t - (rounded - kRounder);
  using Bits = typename VectorOf<uint32_t, sizeof(x)>::Type;
  const auto scale = reinterpret_cast<Float<V>>(reinterpret_cast<Bits>(rounded) << 23);
  const Float<V> even = V::fma(r, r, V::splat(25.0391133F));
  const Float<V> above = V::fma(r, V::splat(8.67784114F), even),
                 below = V::fma(r, V::splat(-8.67784114F), even);
  return below / V::fma(scale, above, below);
}

/// For x >= 0. Abramowitz and Stegun, formula 7.1.28.
template <typename V>
EDGEWISE_INLINE Float<V> erfc(Float<V> x) {
  Float<V> p = polynomial<V>(x, 1.F, 0.0705230784F, 0.0422820123F, 0.0092705272F, 0.0001520143F,
                             0.0002765672F, 0.0000430638F);
  EDGEWISE_UNROLL for (int i = 0; i < 4; ++i) p *= p;
  return 1 / p;
}

// Near zero, these two use their series, which keeps small results accurate.
template <typename V>
EDGEWISE_INLINE Float<V> erf(Float<V> x) {
  const Float<V> series =
      1.12837917F * x * polynomial<V>(x * x, 1.F, -1.F / 3, 1.F / 10, -1.F / 42, 1.F / 216);
  const Float<V> tail = erfc<V>(abs<V>(x));
  return abs<V>(x) < 0.5F ? series : x < 0 ? tail - 1 : 1 - tail;
}

template <typename V>
EDGEWISE_INLINE Float<V> tanh(Float<V> x) {
  const Float<V> series = x * polynomial<V>(x * x, 1.F, -1.F / 3, 2.F / 15, -17.F / 315);
  return abs<V>(x) < 0.25F ? series : 2 * sigmoid<V>(x, 2) - 1;
}

/// The sine, or the cosine.
template <typename V, bool IsCosine>
EDGEWISE_INLINE Float<V> wave(Float<V> x) {
  // Up to this, a multiple of each part of pi is exact.
  constexpr float kLargest = 8192;
  // x = r + n * pi, where n is whole for the sine, and half less than that for the cosine.
  constexpr float kRounder = 0x1.8p23F, kShift = IsCosine ? 0.5F : 0;
  const Float<V> rounded = V::fma(x, V::splat(0.318309886F), V::splat(kShift)) + kRounder;
  const Float<V> n = rounded - kRounder - kShift;
  Float<V> r = x;
  EDGEWISE_UNROLL for (const float part : {0x1.92p1F, 0x1.fbp-11F, 0x1.51p-21F, 0x1.0b4612p-33F}) {
    r = V::fma(n, V::splat(-part), r);
  }
  Float<V> y = r * polynomial<V>(r * r, 1.F, -1.F / 6, 1.F / 120, -1.F / 5040, 1.F / 362880,
                                 -1.F / 39916800);
  y = (reinterpret_cast<Int<V>>(rounded) & 1) != 0 ? -y : y;
  if (fold_lanes<V, Fold::kMax>(abs<V>(x))[0] <= kLargest) [[likely]]
    return y;
  for (int i = 0; i < V::kLanes; ++i) {
    if (!(abs<V>(x)[i] <= kLargest)) y[i] = IsCosine ? __builtin_cosf(x[i]) : __builtin_sinf(x[i]);
  }
  return y;
}

template <typename V>
EDGEWISE_INLINE Float<V> gelu(Float<V> x) {
  const Float<V> tail = erfc<V>(abs<V>(x) * 0.707106781F);
  return 0.5F * x * (x < 0 ? tail : 2 - tail);
}

}  // namespace edgewise::cpu::micro
