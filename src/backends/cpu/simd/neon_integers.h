// Compiled once for each extension. The unnamed namespace keeps those copies apart.
#pragma once

#include "backends/cpu/integer/dot.h"
#include "backends/cpu/simd/neon.h"

namespace edgewise::cpu::neon {
namespace {

/// See integer/layer.h for what each member means.
struct Integers : micro::PlainIntegers<Simd, Integers> {
#if defined(EDGEWISE_I8MM)
  static constexpr DotForm kForm = kByteOctets;  // The tile below does the rest.
#elif defined(EDGEWISE_DOTPROD)
  static constexpr DotForm kForm = kSignedByteQuads;
  static Int load_weights(const int8_t* p) { return vreinterpretq_s32_s8(vld1q_s8(p)); }
  static Int dot(Int sums, Int x, Int w) {
    return vdotq_s32(sums, vreinterpretq_s8_s32(x), vreinterpretq_s8_s32(w));
  }
#else
  static Int load_weights(const int8_t* p) { return vreinterpretq_s32_s16(vmovl_s8(vld1_s8(p))); }
  static Int dot(Int sums, Int x, Int w) {
    // A product of two bytes fits 16 bits, and pairs of them are summed in 32.
    return vpadalq_s16(sums, vmulq_s16(vreinterpretq_s16_s32(x), vreinterpretq_s16_s32(w)));
  }
  static Int dot_words(Int sums, Int x, Int w) {
    const int16x8_t a = vreinterpretq_s16_s32(x), b = vreinterpretq_s16_s32(w);
    return add(sums, vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)));
  }
#endif

  static constexpr int kBlockRows = 4;

  template <int Bits>
  struct BlockDot {
    static constexpr bool kCentres = Bits == 8;  // The codes must be signed bytes.

    static Int prepare(Int codes) {
      return kCentres ? codes ^ static_cast<int32_t>(0x80808080) : codes;
    }
    static Int dot(Int sums, Int w, Int x) {
      const int8x16_t a = vreinterpretq_s8_s32(w), b = vreinterpretq_s8_s32(x);
#if defined(EDGEWISE_DOTPROD) || defined(EDGEWISE_I8MM)
      return vdotq_s32(sums, a, b);
#else
      return vpadalq_s16(sums,
                         vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)));
#endif
    }
    static Int finish(Int sums) { return sums; }
  };

  template <typename T>
  static Int widen(const T* p, int count) {
    if (count < kLanes || sizeof(T) > 1) return PlainIntegers::widen(p, count);
    uint32_t word;
    __builtin_memcpy(&word, p, sizeof(word));
    if (T(-1) < 0) return vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(word))));
    return vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(word)))));
  }

  template <typename T>
  static void narrow(T* p, Int x, int count) {
    if (count < kLanes || sizeof(T) > 1) return PlainIntegers::narrow(p, x, count);
    const int16x4_t halves = vmovn_s32(x);
    const int8x8_t bytes = vmovn_s16(vcombine_s16(halves, halves));
    __builtin_memcpy(p, &bytes, kLanes);
  }

  class Table : PlainIntegers::Table {
   public:
    explicit Table(const uint8_t* entries) : PlainIntegers::Table(entries) {
      EDGEWISE_UNROLL for (int i = 0; i < 4; ++i) quarters_[i] = vld1q_u8_x4(entries + 64 * i);
    }

    void look_up(uint8_t* y, const uint8_t* x, int64_t count) const {
      int64_t i = 0;
      for (; i + 16 <= count; i += 16) {
        const uint8x16_t bytes = vld1q_u8(x + i);
        uint8x16_t found = vqtbl4q_u8(quarters_[0], bytes);
        EDGEWISE_UNROLL for (int q = 1; q < 4; ++q) {
          found = vqtbx4q_u8(found, quarters_[q], vsubq_u8(bytes, vdupq_n_u8(64 * q)));
        }
        vst1q_u8(y + i, found);
      }
      PlainIntegers::Table::look_up(y + i, x + i, count - i);
    }

   private:
    uint8x16x4_t quarters_[4];
  };
};

}  // namespace
}  // namespace edgewise::cpu::neon

#ifdef EDGEWISE_I8MM
namespace edgewise::cpu::micro {

/// USMMLA multiplies two rows by two columns, so each register holds such a square of sums.
template <int Rows, int Vectors>
class DotTile<neon::Integers, Rows, Vectors> {
  using Ints = Int<neon::Integers>;
  static constexpr int kPairs = (Rows + 1) / 2;

 public:
  EDGEWISE_INLINE explicit DotTile(const Ints (&start)[Vectors]) {
    EDGEWISE_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
      EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
        squares_[pair][2 * v] = vcombine_s32(vget_low_s32(start[v]), vget_low_s32(start[v]));
        squares_[pair][2 * v + 1] = vcombine_s32(vget_high_s32(start[v]), vget_high_s32(start[v]));
      }
    }
  }

  EDGEWISE_INLINE void multiply(const uint8_t* const (&a)[Rows], int64_t k, const int8_t* b) {
    uint8x16_t rows[kPairs];
    EDGEWISE_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
      const int second = 2 * pair + 1 < Rows ? 2 * pair + 1 : 2 * pair;
      rows[pair] = vcombine_u8(vld1_u8(a[2 * pair] + k), vld1_u8(a[second] + k));
    }
    EDGEWISE_UNROLL for (int i = 0; i < 2 * Vectors; ++i) {
      const int8x16_t columns = vld1q_s8(b + 16 * i);
      EDGEWISE_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
        squares_[pair][i] = vusmmlaq_s32(squares_[pair][i], rows[pair], columns);
      }
    }
  }

  EDGEWISE_INLINE Ints sum(int r, int v) const {
    const int32x4_t left = squares_[r / 2][2 * v], right = squares_[r / 2][2 * v + 1];
    return r % 2 == 0 ? vcombine_s32(vget_low_s32(left), vget_low_s32(right))
                      : vcombine_s32(vget_high_s32(left), vget_high_s32(right));
  }

 private:
  int32x4_t squares_[kPairs][2 * Vectors];
};

/// SMMLA does the same for a block. A lone row has no use for it.
template <int Bits, int Rows, int Vectors>
requires(Rows > 1) class BlockSums<neon::Integers, Bits, Rows, Vectors> {
  using Ints = Int<neon::Integers>;
  static constexpr int kPairs = (Rows + 1) / 2;

 public:
  EDGEWISE_INLINE void add(const InputBlock* const (&a)[Rows], int k, const uint8_t* codes) {
    int8x16_t rows[kPairs];
    EDGEWISE_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
      const int second = 2 * pair + 1 < Rows ? 2 * pair + 1 : 2 * pair;
      rows[pair] = vcombine_s8(vld1_s8(a[2 * pair]->codes + k), vld1_s8(a[second]->codes + k));
    }
    EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
      const Ints low = block_weights<neon::Integers, Bits>(codes, k, v);
      const Ints high = block_weights<neon::Integers, Bits>(codes, k + 4, v);
      const Ints columns[] = {vzip1q_s32(low, high), vzip2q_s32(low, high)};
      EDGEWISE_UNROLL for (int i = 0; i < 2 * kPairs; ++i) {
        int32x4_t& square = squares_[i / 2][2 * v + i % 2];
        square = vmmlaq_s32(square, rows[i / 2], vreinterpretq_s8_s32(columns[i % 2]));
      }
    }
  }

  EDGEWISE_INLINE Ints sum(int r, int v) const {
    const int32x4_t left = squares_[r / 2][2 * v], right = squares_[r / 2][2 * v + 1];
    return r % 2 == 0 ? vcombine_s32(vget_low_s32(left), vget_low_s32(right))
                      : vcombine_s32(vget_high_s32(left), vget_high_s32(right));
  }

 private:
  int32x4_t squares_[kPairs][2 * Vectors] = {};
};

}  // namespace edgewise::cpu::micro
#endif
