// Compiled once for each extension. The unnamed namespace keeps those copies apart.
#pragma once

#include "backends/cpu/integer/layer.h"
#include "backends/cpu/simd/avx2.h"

namespace edgewise::cpu::avx2 {
namespace {

/// See integer/layer.h for what each member means. Without VNNI, inputs are widened, because
/// vpmaddubsw saturates.
struct Integers : micro::PlainIntegers<Simd, Integers> {
  static Float at_least(Float x, Float low) { return max(x, low); }

#ifdef EDGEWISE_VNNI
  static constexpr DotForm kForm = kByteQuads;
  static Int load_weights(const int8_t* p) {
    return ints(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(p)));
  }
  static Int dot(Int sums, Int x, Int w) {
    return ints(_mm256_dpbusd_avx_epi32(raw(sums), raw(x), raw(w)));
  }
  static Int multiply_add(Int sums, Int x, Int w) {
    return ints(_mm256_dpwssd_avx_epi32(raw(sums), raw(x), raw(w)));
  }
#else
  static Int load_weights(const int8_t* p) { return ints(_mm256_cvtepi8_epi16(load_16_bytes(p))); }
  static Int dot_words(Int sums, Int x, Int w) {
    return add(sums, ints(_mm256_madd_epi16(raw(x), raw(w))));
  }
  static Int multiply_add(Int sums, Int x, Int w) { return dot_words(sums, x, w); }
#endif

  template <typename T>
  static Int widen(const T* p, int count) {
    constexpr bool kSigned = T(-1) < 0;
    if (count < kLanes) return PlainIntegers::widen(p, count);
    if constexpr (sizeof(T) == 1) {
      const __m128i x = _mm_loadu_si64(p);
      return ints(kSigned ? _mm256_cvtepi8_epi32(x) : _mm256_cvtepu8_epi32(x));
    } else {
      const __m128i x = load_16_bytes(p);
      return ints(kSigned ? _mm256_cvtepi16_epi32(x) : _mm256_cvtepu16_epi32(x));
    }
  }

  template <typename T>
  static void narrow(T* p, Int x, int count) {
    if (count < kLanes) return PlainIntegers::narrow(p, x, count);
    const __m256i low_bits =
        sizeof(T) == 1 ? _mm256_set1_epi32(0x0c080400) : _mm256_set1_epi64x(0x0d0c090805040100);
    const __m256i halves = _mm256_shuffle_epi8(raw(x), low_bits);
    const __m128i low = _mm256_castsi256_si128(halves), high = _mm256_extracti128_si256(halves, 1);
    const __m128i both =
        sizeof(T) == 1 ? _mm_blend_epi32(low, high, 0b0010) : _mm_blend_epi32(low, high, 0b1100);
    __builtin_memcpy(p, &both, kLanes * sizeof(T));
  }

  /// vpshufb looks in 16 entries, and gives zero for an index whose top bit is set. So each half of
  /// the table is the XOR of eight lookups in the differences between its rows.
  static void lookup(uint8_t* y, const uint8_t* x, int64_t count, const uint8_t* table) {
    const int64_t whole = count / 32 * 32;
    __m256i differences[16];
    for (int i = 0; i < 16 && whole > 0; ++i) {
      const __m128i before = i % 8 == 0 ? __m128i{} : load_16_bytes(table + 16 * (i - 1));
      differences[i] = _mm256_broadcastsi128_si256(load_16_bytes(table + 16 * i) ^ before);
    }
    for (int64_t i = 0; i < whole; i += 32) {
      const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(x + i));
      __m256i index = bytes & _mm256_set1_epi8(0x7f), lower{}, upper{};
      EDGEWISE_UNROLL for (int row = 0; row < 8; ++row) {
        lower ^= _mm256_shuffle_epi8(differences[row], index);
        upper ^= _mm256_shuffle_epi8(differences[8 + row], index);
        index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
      }
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(y + i),
                          _mm256_blendv_epi8(lower, upper, bytes));
    }
    PlainIntegers::lookup(y + whole, x + whole, count - whole, table);
  }

 private:
  static __m256i raw(Int x) { return reinterpret_cast<__m256i>(x); }
  static Int ints(__m256i x) { return reinterpret_cast<Int>(x); }
  static __m128i load_16_bytes(const void* p) {
    return _mm_loadu_si128(static_cast<const __m128i*>(p));
  }
};

}  // namespace
}  // namespace edgewise::cpu::avx2
