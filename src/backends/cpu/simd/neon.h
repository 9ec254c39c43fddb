#pragma once

#include <arm_neon.h>

#include <cstdint>

namespace edgewise::cpu::neon {
namespace {  // Each file that includes this has its own compiler flags.

/// See portable.h for what each member means. fma_lane() multiplies by one lane of `a`.
struct Simd {
  static constexpr int kLanes = 4;
  static constexpr int kRegisters = 32;
  using Float = float __attribute__((vector_size(16)));
  using Int = int32_t __attribute__((vector_size(16)));

  static Float splat(float x) { return vdupq_n_f32(x); }
  static Float load(const float* p) { return vld1q_f32(p); }
  static void store(float* p, Float x) { vst1q_f32(p, x); }
#ifndef __clang__  // It pairs plain loads by itself, and spills around these.
  /// See micro::load_adjacent().
  template <int Count>
  static auto load_adjacent(const float* p) {
    if constexpr (Count == 2) return vld1q_f32_x2(p);
    if constexpr (Count == 3) return vld1q_f32_x3(p);
    if constexpr (Count == 4) return vld1q_f32_x4(p);
  }
#endif
  static Float load_halves(const uint16_t* p) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p)));
  }
  static Float fma(Float a, Float b, Float c) { return vfmaq_f32(c, a, b); }
  template <int Lane>
  static Float fma_lane(Float a, Float b, Float c) {
    return vfmaq_laneq_f32(c, b, a, Lane);
  }
  static Float max(Float a, Float b) { return vmaxq_f32(a, b); }
  static Float min(Float a, Float b) { return vminq_f32(a, b); }
  static Float sqrt(Float x) { return vsqrtq_f32(x); }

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

}  // namespace
}  // namespace edgewise::cpu::neon
