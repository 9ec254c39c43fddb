// What all microkernels build on the vector layer `V`.
#pragma once

#include <utility>

#include "backends/cpu/micro/microkernels.h"

/// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define EDGEWISE_UNROLL _Pragma("GCC unroll 32")
#define EDGEWISE_INLINE [[gnu::always_inline]] inline

namespace edgewise::cpu::micro {

template <typename V>
using Float = typename V::Float;
template <typename V>
using Int = typename V::Int;

/// A vector of `Bytes` bytes.
template <typename T, int Bytes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(Bytes)));  // NOLINT(modernize-use-using)
};

inline constexpr float kInfinity = __builtin_inff();

/// Calls `body.operator()<I>()` for I from 0 to Count - 1.
template <auto Count, typename Body>
constexpr void for_each_index(const Body& body) {
  [&]<int... I>(std::integer_sequence<int, I...>) { (body.template operator()<I>(), ...); }
  (std::make_integer_sequence<int, static_cast<int>(Count)>{});
}

/// Access to a whole vector.
template <typename V>
struct AllLanes {
  static constexpr int count = V::kLanes;  // NOLINT(readability-identifier-naming)

  Float<V> load(const float* p) const { return V::load(p); }
  void store(float* p, Float<V> x) const { V::store(p, x); }
  Float<V> fill_rest(Float<V> x, float /*value*/) const { return x; }
};

/// Access to the first `count` lanes.
template <typename V>
struct SomeLanes {
  int count;

  Float<V> load(const float* p) const { return V::load(p, count); }
  void store(float* p, Float<V> x) const { V::store(p, x, count); }
  Float<V> fill_rest(Float<V> x, float value) const {
    static constexpr float kIndices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return V::load(kIndices) < V::splat(count) ? x : V::splat(value);
  }
};

/// How many lanes the next vector of `count` elements fills.
template <typename V>
EDGEWISE_INLINE int lanes_left(int64_t count) {
  return count < V::kLanes ? static_cast<int>(count) : V::kLanes;
}

/// Asks for one line of the cache, and moves on by `bytes`, but no further than to the next line.
template <typename V>
EDGEWISE_INLINE void fetch_ahead(const char*& ahead, int64_t bytes) {
  __builtin_prefetch(ahead, 0, 2);
  ahead += bytes < 64 ? bytes : 64;
}

/// Fills `x` with adjacent vectors, in one instruction if the vector layer has that.
template <typename V, typename Vector, int Count>
EDGEWISE_INLINE void load_adjacent(const void* p, Vector (&x)[Count]) {
  const auto* floats = static_cast<const float*>(p);
  if constexpr (Count > 1 && requires { V::template load_adjacent<2>(floats); }) {
    const auto all = V::template load_adjacent<Count>(floats);
    EDGEWISE_UNROLL for (int i = 0; i < Count; ++i) x[i] = reinterpret_cast<Vector>(all.val[i]);
  } else {
    EDGEWISE_UNROLL for (int i = 0; i < Count; ++i) {
      x[i] = reinterpret_cast<Vector>(V::load(floats + i * V::kLanes));
    }
  }
}

/// Stops the compiler from loading `x` anew for each instruction that reads it.
template <typename V>
EDGEWISE_INLINE void keep_in_register([[maybe_unused]] Float<V>& x) {
#if defined(__x86_64__) && !defined(EDGEWISE_EMULATE_AVX512)
  asm("" : "+v"(x));
#endif
}

template <typename V>
EDGEWISE_INLINE Int<V> wrapping_add(Int<V> a, Int<V> b) {
  using Unsigned = typename VectorOf<uint32_t, sizeof(Int<V>)>::Type;
  return reinterpret_cast<Int<V>>(reinterpret_cast<Unsigned>(a) + reinterpret_cast<Unsigned>(b));
}

/// Calls `body(index, lanes)` for each vector of `count` elements.
template <typename V, typename Body>
EDGEWISE_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + V::kLanes <= count; i += V::kLanes) body(i, AllLanes<V>{});
  if (i < count) body(i, SomeLanes<V>{static_cast<int>(count - i)});
}

/// Calls `body.operator()<Vectors>(index, lanes)` for `Most` vectors at a time, and then for one.
template <typename V, int Most, typename Body>
EDGEWISE_INLINE void for_each_group(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + Most * V::kLanes <= count; i += Most * V::kLanes) {
    body.template operator()<Most>(i, AllLanes<V>{});
  }
  for_each_vector<V>(count - i,
                     [&](int64_t j, auto lanes) { body.template operator()<1>(i + j, lanes); });
}

/// Calls `body(height, first row, end)` for tiles of at most `Rows` rows. They differ in height by
/// at most one, so that none is too short to keep the processor busy.
template <typename V, int Rows, typename Body>
EDGEWISE_INLINE void for_even_tiles(uint32_t rows, const Body& body) {
  const uint32_t tiles = (rows + Rows - 1) / Rows;
  const auto height = static_cast<int>(rows / tiles);
  const int64_t taller = rows % tiles * (height + 1);
  if (taller > 0) body(height + 1, 0, taller);
  body(height, taller, rows);
}

template <typename V>
EDGEWISE_INLINE Float<V> clamp(Float<V> x, float low, float high) {
  return V::min(V::splat(high), V::max(V::splat(low), x));
}

template <typename V>
EDGEWISE_INLINE Float<V> clamp(Float<V> x, const Clamp& bounds) {
  return bounds.active ? clamp<V>(x, bounds.low, bounds.high) : x;
}

/// Lane i of the result is lane Index[i] of `a` followed by `b`.
template <typename V, int... Index, typename Vector>
EDGEWISE_INLINE Vector shuffle(Vector a, Vector b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Index...);
#else
  return __builtin_shuffle(a, b, decltype(a == b){Index...});
#endif
}

template <typename V>
using LaneIndices = std::make_integer_sequence<int, V::kLanes>;

/// Combines two partial results. A NaN in either gives NaN.
template <typename V, Fold F>
EDGEWISE_INLINE Float<V> fold(Float<V> a, Float<V> b) {
  if constexpr (F == Fold::kSum) return a + b;
  // The test is on `b`, so that a loop which folds into `a` does not wait for it.
  const Float<V> best = F == Fold::kMax ? V::max(b, a) : V::min(b, a);
  return b == b ? best : b;  // NOLINT(misc-redundant-expression)
}

template <Fold F>
inline constexpr float kNeutral = F == Fold::kMax   ? -kInfinity
                                  : F == Fold::kMin ? kInfinity
                                                    : 0;

/// Folds all lanes, and puts the result in each.
template <typename V, Fold F, int Distance = V::kLanes / 2, int... Lane>
EDGEWISE_INLINE Float<V> fold_lanes(Float<V> x, std::integer_sequence<int, Lane...> lanes) {
  x = fold<V, F>(x, shuffle<V, (Lane ^ Distance)...>(x, x));
  if constexpr (Distance > 1) x = fold_lanes<V, F, Distance / 2>(x, lanes);
  return x;
}

template <typename V, Fold F>
EDGEWISE_INLINE Float<V> fold_lanes(Float<V> x) {
  return fold_lanes<V, F>(x, LaneIndices<V>{});
}

}  // namespace edgewise::cpu::micro
