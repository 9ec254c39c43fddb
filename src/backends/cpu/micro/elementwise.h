#pragma once

#include "backends/cpu/micro/math.h"

namespace edgewise::cpu::micro {

template <typename V, Unary Op>
EDGEWISE_INLINE Float<V> apply(Float<V> x, float alpha, float beta) {
  const auto ramp = [&] { return clamp<V>(V::fma(V::splat(alpha), x, V::splat(beta)), 0, 1); };
  if constexpr (Op == Unary::kAbs) return abs<V>(x);
  if constexpr (Op == Unary::kClip) return clamp<V>(x, alpha, beta);
  if constexpr (Op == Unary::kCos || Op == Unary::kSin) return wave<V, Op == Unary::kCos>(x);
  if constexpr (Op == Unary::kElu) return beta * (x < 0 ? alpha * expm1<V>(x) : x);
  if constexpr (Op == Unary::kErf) return erf<V>(x);
  if constexpr (Op == Unary::kExp) return exp<V>(x);
  if constexpr (Op == Unary::kGelu) return gelu<V>(x);
  if constexpr (Op == Unary::kGeluTanh) {
    return x * sigmoid<V>(x * polynomial<V>(x * x, 1.59576912F, 1.59576912F * 0.044715F));
  }
  if constexpr (Op == Unary::kHardSigmoid) return ramp();
  if constexpr (Op == Unary::kHardSwish) return x * ramp();
  if constexpr (Op == Unary::kLeakyRelu) return x < 0 ? alpha * x : x;
  if constexpr (Op == Unary::kLog) return log<V>(x);
  if constexpr (Op == Unary::kMish) return mish<V>(x);
  if constexpr (Op == Unary::kReciprocal) return 1 / x;
  if constexpr (Op == Unary::kSigmoid) return sigmoid<V>(x);
  if constexpr (Op == Unary::kSilu) return x * sigmoid<V>(x, alpha);
  if constexpr (Op == Unary::kSoftplus) return softplus<V>(x);
  if constexpr (Op == Unary::kSqrt) return V::sqrt(x);
  if constexpr (Op == Unary::kTanh) return tanh<V>(x);
}

template <typename V, Binary Op>
EDGEWISE_INLINE Float<V> apply(Float<V> a, Float<V> b) {
  if constexpr (Op == Binary::kAdd) return a + b;
  if constexpr (Op == Binary::kSub) return a - b;
  if constexpr (Op == Binary::kMul) return a * b;
  if constexpr (Op == Binary::kDiv) return a / b;
  if constexpr (Op == Binary::kMax) return fold<V, Fold::kMax>(a, b);
  if constexpr (Op == Binary::kMin) return fold<V, Fold::kMin>(a, b);
  if constexpr (Op == Binary::kPRelu) return a < 0 ? a * b : a;
}

template <typename V, Unary Op>
[[gnu::flatten]] void unary(const UnaryArgs& arguments) {
  const UnaryArgs args = arguments;
  for (int64_t row = 0; row < args.rows; ++row) {
    const float* x = args.x[row] + args.offset;
    float* y = args.y[row] + args.offset;
    for_each_vector<V>(args.columns, [&](int64_t i, auto lanes) {
      lanes.store(y + i, apply<V, Op>(lanes.load(x + i), args.alpha, args.beta));
    });
  }
}

template <typename V, Binary Op>
[[gnu::flatten]] void binary(const BinaryArgs& arguments) {
  const BinaryArgs args = arguments;
  const bool is_plain = !args.a_repeats && !args.b_repeats && !args.clamp.active;
  for (int64_t row = 0; row < args.rows; ++row) {
    const float *a = args.a[row], *b = args.b[row];
    float* y = args.y[row];
    if (is_plain) {
      for_each_group<V, 2>(args.columns, [&]<int Vectors>(int64_t first, auto lanes) {
        EDGEWISE_UNROLL for (int64_t i = first; i < first + Vectors * V::kLanes; i += V::kLanes) {
          lanes.store(y + i, apply<V, Op>(lanes.load(a + i), lanes.load(b + i)));
        }
      });
      continue;
    }
    for_each_vector<V>(args.columns, [&](int64_t i, auto lanes) {
      const Float<V> left = args.a_repeats ? V::splat(*a) : lanes.load(a + i);
      const Float<V> right = args.b_repeats ? V::splat(*b) : lanes.load(b + i);
      lanes.store(y + i, clamp<V>(apply<V, Op>(left, right), args.clamp));
    });
  }
}

template <typename V>
void blend(const BlendArgs& args) {
  for_each_vector<V>(args.columns, [&](int64_t i, auto lanes) {
    Float<V> sum{};
    for (int64_t j = 0; j < args.count; ++j) {
      sum = V::fma(V::splat(args.weights[j]), lanes.load(args.x[j] + i), sum);
    }
    lanes.store(args.y + i, sum);
  });
}

}  // namespace edgewise::cpu::micro
