// Compiled once for each extension. The unnamed namespace keeps those copies apart.
#pragma once

#include "backends/cpu/integer/layer.h"
#include "backends/cpu/simd/avx512.h"

namespace edgewise::cpu::avx512 {
namespace {

/// See integer/layer.h for what each member means.
struct Integers : micro::PlainIntegers<Simd, Integers> {
  static Float at_least(Float x, Float low) { return max(x, low); }

#ifdef EDGEWISE_VNNI
  static constexpr DotForm kForm = kByteQuads;
  static Int load_weights(const int8_t* p) { return ints(_mm512_loadu_si512(p)); }
  static Int dot(Int sums, Int x, Int w) {
    return ints(_mm512_dpbusd_epi32(raw(sums), raw(x), raw(w)));
  }
#else
  static Int load_weights(const int8_t* p) {
    return ints(_mm512_cvtepi8_epi16(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(p))));
  }
  static Int dot_words(Int sums, Int x, Int w) {
    return add(sums, ints(_mm512_madd_epi16(raw(x), raw(w))));
  }
  static Int multiply_add(Int sums, Int x, Int w) { return dot_words(sums, x, w); }
#endif

  static constexpr int kBlockRows = 8;

  template <int Bits>
  struct BlockDot : PlainIntegers::BlockDot<Bits> {
#ifdef EDGEWISE_VNNI
    static Int dot(Int sums, Int w, Int x) { return Integers::dot(sums, w, x); }
#else
    /// A block's products of 4-bit codes fit 16 bits. A code of 8 bits is taken as two of those.
    static Int dot(Int sums, Int w, Int x) {
      const auto pairs = [&](Int codes) { return _mm512_maddubs_epi16(raw(codes), raw(x)); };
      if (Bits == 4) return ints(_mm512_add_epi16(raw(sums), pairs(w)));
      return add(add(sums, widened(pairs(w & 0x0f0f0f0f), 1)),
                 widened(pairs(w >> 4 & 0x0f0f0f0f), 16));
    }
    static Int finish(Int sums) { return Bits == 4 ? widened(raw(sums), 1) : sums; }
    static Int widened(__m512i words, int16_t factor) {
      return ints(_mm512_madd_epi16(words, _mm512_set1_epi16(factor)));
    }
#endif
  };

#ifndef EDGEWISE_EMULATE_AVX512  // SIMDe has no masked loads and stores.
  template <typename T>
  static Int widen(const T* p, int count) {
    constexpr bool kSigned = T(-1) < 0;
    constexpr __mmask16 kAll = 0xffff;
    if constexpr (sizeof(T) == 1) {
      const __m128i x = count == kLanes ? _mm_loadu_epi8(p) : _mm_maskz_loadu_epi8(first(count), p);
      return ints(kSigned ? _mm512_maskz_cvtepi8_epi32(kAll, x)
                          : _mm512_maskz_cvtepu8_epi32(kAll, x));
    } else {
      const __m256i x = _mm256_maskz_loadu_epi16(first(count), p);
      return ints(kSigned ? _mm512_maskz_cvtepi16_epi32(kAll, x)
                          : _mm512_maskz_cvtepu16_epi32(kAll, x));
    }
  }

  template <typename T>
  static void narrow(T* p, Int x, int count) {
    if constexpr (sizeof(T) == 1) {
      const __m128i bytes = _mm512_maskz_cvtepi32_epi8(first(kLanes), raw(x));
      count == kLanes ? _mm_storeu_epi8(p, bytes) : _mm_mask_storeu_epi8(p, first(count), bytes);
    } else {
      _mm512_mask_cvtepi32_storeu_epi16(p, first(count), raw(x));
    }
  }

  /// Four vectors as bytes.
  struct Four {
    void store_one(uint8_t* p, int i) const { store<16>(p, i); }
    void store_pair(uint8_t* p, int i) const { store<32>(p, i); }

    template <int Bytes>
    void store(uint8_t* p, int i) const {
      typename micro::VectorOf<int64_t, Bytes>::Type part;
      EDGEWISE_UNROLL for (int j = 0; j < Bytes / 8; ++j) part[j] = bytes[i * Bytes / 8 + j];
      __builtin_memcpy(p, &part, Bytes);
    }

    __m512i bytes;
  };

  /// See avx2_integers.h.
  static Four round_to_bytes(const Float (&x)[4], int32_t zero_point, uint8_t lowest) {
    const auto whole = [&](int i) { return _mm512_maskz_cvtps_epi32(first(kLanes), x[i]); };
    const auto words = [&](int i) {
      return _mm512_adds_epi16(_mm512_packs_epi32(whole(i), whole(i + 1)),
                               _mm512_set1_epi16(static_cast<int16_t>(zero_point)));
    };
    const __m512i bytes = _mm512_max_epu8(_mm512_packus_epi16(words(0), words(2)),
                                          _mm512_set1_epi8(static_cast<char>(lowest)));
    const Int in_order{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return {_mm512_maskz_permutexvar_epi32(first(kLanes), raw(in_order), bytes)};
  }

  /// The table is four registers of pairs. A byte's upper bits find the pair, its lowest the half.
  class Table {
   public:
    explicit Table(const uint8_t* entries) {
      for (int i = 0; i < 4; ++i) pairs_[i] = _mm512_loadu_si512(entries + 64 * i);
    }

    void look_up(uint8_t* y, const uint8_t* x, int64_t count) const {
      for (int64_t i = 0; i < count; i += 64) {
        const __mmask64 lanes = count - i >= 64 ? ~__mmask64{0} : (__mmask64{1} << (count - i)) - 1;
        const __m512i bytes = _mm512_maskz_loadu_epi8(lanes, x + i);
        const auto has = [&](int16_t bit) {
          return _mm512_test_epi16_mask(bytes, _mm512_set1_epi16(bit));
        };
        __m512i even = find(_mm512_srli_epi16(bytes, 1), has(0x80));
        __m512i odd = find(_mm512_srli_epi16(bytes, 9), has(INT16_MIN));
        even = _mm512_mask_srli_epi16(even, has(1), even, 8);
        odd = _mm512_mask_slli_epi16(odd, ~has(0x100), odd, 8);
        _mm512_mask_storeu_epi8(y + i, lanes, _mm512_mask_mov_epi8(even, 0xaaaaaaaaaaaaaaaa, odd));
      }
    }

   private:
    __m512i find(__m512i index, __mmask32 upper) const {
      return _mm512_mask_mov_epi16(_mm512_permutex2var_epi16(pairs_[0], index, pairs_[1]), upper,
                                   _mm512_permutex2var_epi16(pairs_[2], index, pairs_[3]));
    }

    __m512i pairs_[4];
  };
#endif

 private:
  static __m512i raw(Int x) { return reinterpret_cast<__m512i>(x); }
  static Int ints(__m512i x) { return reinterpret_cast<Int>(x); }
};

}  // namespace
}  // namespace edgewise::cpu::avx512
