#pragma once

#include <cstdint>

#ifdef EDGEWISE_EMULATE_AVX512
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#undef _mm512_madd_epi16                          // SIMDe 0.7.4 gives this alias four parameters.
#define _mm512_madd_epi16 simde_mm512_madd_epi16  // NOLINT(bugprone-reserved-identifier)
#else
#include <immintrin.h>
#endif

namespace edgewise::cpu::avx512 {
namespace {  // Each file that includes this has its own compiler flags.

/// See portable.h for what each member means.
struct Simd {
  static constexpr int kLanes = 16;
  static constexpr int kRegisters = 32;
  using Float = float __attribute__((vector_size(64)));
  using Int = int32_t __attribute__((vector_size(64)));

  static Float splat(float x) { return _mm512_set1_ps(x); }
  static Float load(const float* p) { return _mm512_loadu_ps(p); }
  static void store(float* p, Float x) { _mm512_storeu_ps(p, x); }
  static Float fma(Float a, Float b, Float c) { return _mm512_fmadd_ps(a, b, c); }
  // The masked forms, because GCC 12 warns about its own header's unmasked ones.
  static Float max(Float a, Float b) { return _mm512_maskz_max_ps(first(kLanes), a, b); }
  static Float min(Float a, Float b) { return _mm512_maskz_min_ps(first(kLanes), a, b); }
  static Float sqrt(Float x) { return _mm512_mask_sqrt_ps(x, first(kLanes), x); }

#ifdef EDGEWISE_EMULATE_AVX512  // SIMDe has no masked loads and stores.
  static Float load(const float* p, int count) {
    Float x{};
    for (int i = 0; i < count; ++i) x[i] = p[i];
    return x;
  }
  static void store(float* p, Float x, int count) {
    for (int i = 0; i < count; ++i) p[i] = x[i];
  }
  static Float load_halves(const uint16_t* p) {
    Float x{};
    for (int i = 0; i < kLanes; ++i) x[i] = _cvtsh_ss(p[i]);
    return x;
  }
#else
  static Float load_halves(const uint16_t* p) {
    const __m256i halves = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(p));
    return _mm512_maskz_cvtph_ps(first(kLanes), halves);
  }
  static Float load(const float* p, int count) { return _mm512_maskz_loadu_ps(first(count), p); }
  static void store(float* p, Float x, int count) { _mm512_mask_storeu_ps(p, first(count), x); }
#endif

 protected:
  static uint16_t first(int count) { return (1U << count) - 1; }
};

}  // namespace
}  // namespace edgewise::cpu::avx512
