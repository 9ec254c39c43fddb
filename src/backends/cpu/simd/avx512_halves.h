// See micro/halves.h.
#pragma once

#include "backends/cpu/simd/avx512.h"

namespace edgewise::cpu::avx512 {
namespace {  // Each file that includes this has its own compiler flags.

struct Bfloat16s : Simd {
#ifdef EDGEWISE_EMULATE_AVX512
  using Words = simde__m512bh;
#else
  using Words = __m512bh;
#endif

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): templates know their layer.
  static Float fma(Float a, Float b, Float c) {
    return _mm512_dpbf16_ps(c, reinterpret_cast<Words>(a), reinterpret_cast<Words>(b));
  }
};

}  // namespace
}  // namespace edgewise::cpu::avx512
