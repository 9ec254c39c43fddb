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
#else
  static Int load_weights(const int8_t* p) { return ints(_mm256_cvtepi8_epi16(load_16_bytes(p))); }
  static Int dot_words(Int sums, Int x, Int w) {
    return add(sums, ints(_mm256_madd_epi16(raw(x), raw(w))));
  }
  static Int multiply_add(Int sums, Int x, Int w) { return dot_words(sums, x, w); }
#endif

  static constexpr int kBlockRows = 4;

#ifdef EDGEWISE_VNNI
  template <int Bits>
  struct BlockDot : PlainIntegers::BlockDot<Bits> {
    static Int dot(Int sums, Int w, Int x) { return Integers::dot(sums, w, x); }
  };
#else
  /// A block's products of 4-bit codes fit 16 bits. Those of 8-bit codes do so in pairs, once the
  /// weight has handed its sign to the input.
  template <int Bits>
  struct BlockDot {
    static constexpr bool kCentres = Bits == 8;

    static Int prepare(Int codes) {
      return kCentres ? ints(raw(codes) ^ _mm256_set1_epi8(-128)) : codes;
    }
    static Int dot(Int sums, Int w, Int x) {
      if (Bits == 4) return ints(_mm256_add_epi16(raw(sums), _mm256_maddubs_epi16(raw(w), raw(x))));
      return add(sums, widened(_mm256_maddubs_epi16(_mm256_abs_epi8(raw(w)),
                                                    _mm256_sign_epi8(raw(x), raw(w)))));
    }
    static Int finish(Int sums) { return Bits == 4 ? widened(raw(sums)) : sums; }
    static Int widened(__m256i words) {
      return ints(_mm256_madd_epi16(words, _mm256_set1_epi16(1)));
    }
  };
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

  /// Four vectors as bytes.
  struct Four {
    void store_one(uint8_t* p, int i) const {
      const double eight = reinterpret_cast<__m128d>(pairs[i / 2])[i % 2];  // That takes one store.
      __builtin_memcpy(p, &eight, kLanes);
    }
    void store_pair(uint8_t* p, int i) const {
      _mm_storeu_si128(reinterpret_cast<__m128i*>(p), pairs[i]);
    }

    __m128i pairs[2];
  };

  /// Rounds, and adds the zero point. Values may be NaN or too low, and then give `lowest`, but may
  /// not be too high.
  static Four round_to_bytes(const Float (&x)[4], int32_t zero_point, uint8_t lowest) {
    const auto words = [&](Float a, Float b) {
      return _mm256_adds_epi16(_mm256_packs_epi32(_mm256_cvtps_epi32(a), _mm256_cvtps_epi32(b)),
                               _mm256_set1_epi16(static_cast<int16_t>(zero_point)));
    };
    const __m256i bytes = _mm256_max_epu8(_mm256_packus_epi16(words(x[0], x[1]), words(x[2], x[3])),
                                          _mm256_set1_epi8(static_cast<char>(lowest)));
    const __m128i low = _mm256_castsi256_si128(bytes), high = _mm256_extracti128_si256(bytes, 1);
    return {{_mm_unpacklo_epi32(low, high), _mm_unpackhi_epi32(low, high)}};
  }

  /// vpshufb looks in 16 entries, and gives zero for an index whose top bit is set. So each half of
  /// the table is the XOR of eight lookups in the differences between its rows.
  class Table : PlainIntegers::Table {
   public:
    explicit Table(const uint8_t* entries) : PlainIntegers::Table(entries) {
      for (int i = 0; i < 16; ++i) {
        const __m128i before = i % 8 == 0 ? __m128i{} : load_16_bytes(entries + 16 * (i - 1));
        differences_[i] = _mm256_broadcastsi128_si256(load_16_bytes(entries + 16 * i) ^ before);
      }
    }

    void look_up(uint8_t* y, const uint8_t* x, int64_t count) const {
      int64_t i = 0;
      for (; i + 32 <= count; i += 32) {
        const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(x + i));
        __m256i index = bytes & _mm256_set1_epi8(0x7f), lower{}, upper{};
        EDGEWISE_UNROLL for (int row = 0; row < 8; ++row) {
          lower ^= _mm256_shuffle_epi8(differences_[row], index);
          upper ^= _mm256_shuffle_epi8(differences_[8 + row], index);
          index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
          asm(""
              : "+x"(index), "+x"(lower), "+x"(upper));  // Or GCC makes a constant of each index.
        }
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(y + i),
                            _mm256_blendv_epi8(lower, upper, bytes));
      }
      PlainIntegers::Table::look_up(y + i, x + i, count - i);
    }

   private:
    __m256i differences_[16];
  };

 private:
  static __m256i raw(Int x) { return reinterpret_cast<__m256i>(x); }
  static Int ints(__m256i x) { return reinterpret_cast<Int>(x); }
  static __m128i load_16_bytes(const void* p) {
    return _mm_loadu_si128(static_cast<const __m128i*>(p));
  }
};

}  // namespace
}  // namespace edgewise::cpu::avx2
