// See micro/halves.h.
#pragma once

#include "backends/cpu/simd/neon.h"

namespace edgewise::cpu::neon {
namespace {  // Each file that includes this has its own compiler flags.

#ifdef __ARM_FEATURE_FP16_VECTOR_ARITHMETIC
struct Float16s : Simd {
  using Half = float16x8_t;
  using Narrowed = uint16_t __attribute__((vector_size(8)));

  template <int Lane>
  static Half fma_half(Float a, Float b, Half c) {
    // With the intrinsic, GCC 12 spills.
    asm("fmla %0.8h, %1.8h, %2.h[%3]" : "+w"(c) : "w"(b), "x"(a), "n"(Lane));
    return c;
  }
  static Narrowed narrow(Float x) { return vreinterpret_u16_f16(vcvt_f16_f32(x)); }
};
#endif

#ifdef __ARM_FEATURE_BF16_VECTOR_ARITHMETIC
struct Bfloat16s : Simd {
  static Float fma(Float a, Float b, Float c) { return vbfdotq_f32(c, words(a), words(b)); }
  template <int Lane>
  static Float fma_lane(Float a, Float b, Float c) {
    return vbfdotq_laneq_f32(c, words(b), words(a), Lane);
  }

 private:
  static bfloat16x8_t words(Float x) { return vreinterpretq_bf16_f32(x); }
};
#endif

}  // namespace
}  // namespace edgewise::cpu::neon
