#pragma once

#include <immintrin.h>

#include <cstdint>

namespace edgewise::cpu::avx2 {
namespace {  // Each file that includes this has its own compiler flags.

/// See portable.h for what each member means.
struct Simd {
  static constexpr int kLanes = 8;
  static constexpr int kRegisters = 16;
  using Float = float __attribute__((vector_size(32)));
  using Int = int32_t __attribute__((vector_size(32)));

  static Float splat(float x) { return _mm256_set1_ps(x); }
  static Float load(const float* p) { return _mm256_loadu_ps(p); }
  static void store(float* p, Float x) { _mm256_storeu_ps(p, x); }
  static Float load_halves(const uint16_t* p) {
    return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(p)));
  }
  static Float fma(Float a, Float b, Float c) { return _mm256_fmadd_ps(a, b, c); }
  static Float max(Float a, Float b) { return _mm256_max_ps(a, b); }
  static Float min(Float a, Float b) { return _mm256_min_ps(a, b); }
  static Float sqrt(Float x) { return _mm256_sqrt_ps(x); }
  /// A bit for each lane that is not zero.
  static unsigned nonzero_lanes(Float x) {
    return _mm256_movemask_ps(_mm256_cmp_ps(x, Float{}, _CMP_NEQ_UQ));
  }

  // Piece by piece: masked stores are slow on AMD, and emulators fault on masked-out lanes.
  static Float load(const float* p, int count) {
    if (count == kLanes) return load(p);
    if (count < 4) return _mm256_set_m128(_mm_setzero_ps(), load_few(p, count));
    return _mm256_set_m128(load_few(p + 4, count - 4), _mm_loadu_ps(p));
  }
  static void store(float* p, Float x, int count) {
    if (count == kLanes) return store(p, x);
    if (count < 4) return store_few(p, _mm256_castps256_ps128(x), count);
    _mm_storeu_ps(p, _mm256_castps256_ps128(x));
    store_few(p + 4, _mm256_extractf128_ps(x, 1), count - 4);
  }

 private:
  static __m128 load_few(const float* p, int count) {
    return __m128{count > 0 ? p[0] : 0, count > 1 ? p[1] : 0, count > 2 ? p[2] : 0, 0};
  }
  static void store_few(float* p, __m128 x, int count) {
    if (count > 0) p[0] = x[0];
    if (count > 1) p[1] = x[1];
    if (count > 2) p[2] = x[2];
  }
};

}  // namespace
}  // namespace edgewise::cpu::avx2
