#pragma once

#include <cstdint>

namespace edgewise::cpu::portable {

/// The vector layer, in plain C++. Float and Int are the compiler's own vector types, so
/// arithmetic, comparisons and `?:` work on them in every instruction set.
struct Simd {
  static constexpr int kLanes = 4;
  static constexpr int kRegisters = 16;
  using Float = float __attribute__((vector_size(16)));
  using Int = int32_t __attribute__((vector_size(16)));

  static Float splat(float x) { return Float{x, x, x, x}; }
  /// Pointers need no alignment.
  static Float load(const float* p) { return Float{p[0], p[1], p[2], p[3]}; }
  static void store(float* p, Float x) { __builtin_memcpy(p, &x, sizeof(x)); }
  /// Converts from float16.
  static Float load_halves(const uint16_t* p) {
    const Int bits{p[0], p[1], p[2], p[3]}, shifted = (bits & 0x7fff) << 13;
    const auto finite = reinterpret_cast<Int>(reinterpret_cast<Float>(shifted) * 0x1p112F);
    const Int magnitude = (bits & 0x7c00) == 0x7c00 ? shifted | 0x7f800000 : finite;
    return reinterpret_cast<Float>(magnitude | ((bits > 0x7fff) & INT32_MIN));
  }
  /// a * b + c.
  static Float fma(Float a, Float b, Float c) { return a * b + c; }
  /// A NaN in `b` gives NaN. A NaN in `a` alone may or may not.
  static Float max(Float a, Float b) { return a > b ? a : b; }
  static Float min(Float a, Float b) { return a < b ? a : b; }
  static Float sqrt(Float x) {
    for (int i = 0; i < kLanes; ++i) x[i] = __builtin_sqrtf(x[i]);
    return x;
  }

  /// These touch only the first `count` elements, 1 to kLanes. Other lanes load as zero.
  static Float load(const float* p, int count) {
    return count == kLanes ? load(p) : Float{p[0], count > 1 ? p[1] : 0, count > 2 ? p[2] : 0, 0};
  }
  static void store(float* p, Float x, int count) {
    if (count == kLanes) return store(p, x);
    p[0] = x[0];
    if (count > 1) p[1] = x[1];
    if (count > 2) p[2] = x[2];
  }
};

}  // namespace edgewise::cpu::portable
