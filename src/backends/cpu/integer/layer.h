#pragma once

#include "backends/cpu/integer/microkernels.h"
#include "backends/cpu/micro/vectors.h"

namespace edgewise::cpu::micro {

/// The integer vector layer, in plain C++ over the float layer `V`. An instruction set derives from
/// it as `Self` and hides what it can do better.
template <typename V, typename Self>
struct PlainIntegers : V {
  using typename V::Float;
  using typename V::Int;
  using Floats = V;

  static constexpr DotForm kForm = kWidenedPairs;
  static constexpr int kWeightBytes = 1;

  /// Rounds twice, as every processor can.
  static Float fma(Float a, Float b, Float c) { return a * b + c; }

  /// Gives `low` for NaN.
  static Float at_least(Float x, Float low) { return x > low ? x : low; }

  /// The first `count` elements, 1 to kLanes, each in a lane.
  template <typename T>
  static Int widen(const T* p, int count) {
    Int x{};
    for (int i = 0; i < count; ++i) x[i] = p[i];  // NOLINT(bugprone-signed-char-misuse)
    return x;
  }
  /// Stores the low bits of each lane.
  template <typename T>
  static void narrow(T* p, Int x, int count) {
    for (int i = 0; i < count; ++i) p[i] = static_cast<T>(x[i]);
  }

  /// sums + x * w, where x came from uint8 and w from int8.
  static Int multiply_add(Int sums, Int x, Int w) { return Self::add(sums, x * w); }

  /// One group of weights for each lane.
  static Int load_weights(const int8_t* p) {
    Int w{};
    for (int i = 0; i < V::kLanes; ++i) w[i] = (p[2 * i] & 0xffff) | p[2 * i + 1] * 0x10000;
    return w;
  }
  /// Adds the products of the group in each lane of `x` and that of `w`.
  static Int dot(Int sums, Int x, Int w) { return Self::dot_words(sums, x, w); }
  /// The same for any pairs of signed 16-bit numbers.
  static Int dot_words(Int sums, Int x, Int w) {
    const auto low = [](Int pair) { return ((pair & 0xffff) ^ 0x8000) - 0x8000; };
    return Self::add(Self::add(sums, low(x) * low(w)), (x >> 16) * (w >> 16));
  }

  /// The rows of a tile of integer/blocks.h.
  static constexpr int kBlockRows = 2;

  /// Sums the products of one block. Each lane has four codes of weights, which are unsigned, and
  /// four signed inputs.
  template <int Bits>
  struct BlockDot {
    /// Whether it takes 2^(Bits - 1) from each code by itself.
    static constexpr bool kCentres = false;

    static Int prepare(Int codes) { return codes; }
    /// `sums` starts as zeros, and means nothing until it is finished.
    static Int dot(Int sums, Int w, Int x) {
      for (int shift = 0; shift < 32; shift += 8) {
        sums += (w >> shift & 255) * (((x >> shift & 255) ^ 128) - 128);
      }
      return sums;
    }
    static Int finish(Int sums) { return sums; }
  };

  /// A table of 256 bytes.
  class Table {
   public:
    explicit Table(const uint8_t* entries) : entries_(entries) {}
    void look_up(uint8_t* y, const uint8_t* x, int64_t count) const {
#pragma GCC unroll 8
      for (int64_t i = 0; i < count; ++i) y[i] = entries_[x[i]];
    }

   private:
    const uint8_t* entries_;
  };

  static Int add(Int a, Int b) { return wrapping_add<V>(a, b); }
};

template <typename V, typename Lanes>
EDGEWISE_INLINE Int<V> load_ints(const int32_t* p, Lanes lanes) {
  return reinterpret_cast<Int<V>>(lanes.load(reinterpret_cast<const float*>(p)));
}

template <typename V>
EDGEWISE_INLINE void store_ints(int32_t* p, Int<V> x) {
  __builtin_memcpy(p, &x, sizeof(x));
}

template <typename V>
EDGEWISE_INLINE Float<V> to_floats(Int<V> x) {
  return __builtin_convertvector(x, Float<V>);
}

}  // namespace edgewise::cpu::micro
