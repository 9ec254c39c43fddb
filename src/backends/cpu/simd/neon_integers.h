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
  static Int dot(Int sums, Int x, Int w) {
    return vusdotq_s32(sums, vreinterpretq_u8_s32(x), vreinterpretq_s8_s32(w));
  }
#elif defined(EDGEWISE_DOTPROD)
  static constexpr DotForm kForm = kSignedByteQuads;
  static Int load_weights(const int8_t* p) { return vreinterpretq_s32_s8(vld1q_s8(p)); }
  static Int dot(Int sums, Int x, Int w) {
    return vdotq_s32(sums, vreinterpretq_s8_s32(x), vreinterpretq_s8_s32(w));
  }
  template <int Lane>
  static Int dot_lane(Int sums, Int x, Int w) {
    return vdotq_laneq_s32(sums, vreinterpretq_s8_s32(w), vreinterpretq_s8_s32(x), Lane);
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

  static constexpr int kBlockRows = kForm == kWidenedPairs ? 2 : 4;

  template <int Bits>
  struct BlockDot {
    static constexpr bool kCentres = Bits == 8;  // The codes must be signed bytes.

    static Int prepare(Int codes) {
      return kCentres ? codes ^ static_cast<int32_t>(0x80808080) : codes;
    }
    static Int dot(Int sums, Int w, Int x) {
      const int8x16_t a = vreinterpretq_s8_s32(w), b = vreinterpretq_s8_s32(x);
      return vpadalq_s16(sums,
                         vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)));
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

  /// See micro::insert_pixel().
  template <int Byte>
  static void insert_pixel(Int (&quads)[4], const uint8_t* p) {
    const uint8x16_t bytes = vld1q_u8(p) ^ kForm.flip;
    EDGEWISE_UNROLL for (int v = 0; v < 4; ++v) {
      const Int sources = (Int{0, 1, 2, 3} + 4 * v) << 8 * Byte | ~(0xff << 8 * Byte);
      quads[v] = vreinterpretq_s32_u8(
          vqtbx1q_u8(vreinterpretq_u8_s32(quads[v]), bytes, vreinterpretq_u8_s32(sources)));
    }
  }

  static Float at_least(Float x, Float low) { return vmaxnmq_f32(x, low); }

  /// Four vectors as bytes.
  struct Four {
    void store_one(uint8_t* p, int i) const {
      const float four = vreinterpretq_f32_u8(bytes)[i];  // That takes one store.
      __builtin_memcpy(p, &four, kLanes);
    }
    void store_pair(uint8_t* p, int i) const {
      vst1_u8(p, i == 0 ? vget_low_u8(bytes) : vget_high_u8(bytes));
    }

    uint8x16_t bytes;
  };

  /// See avx2_integers.h.
  static Four round_to_bytes(const Float (&x)[4], int32_t zero_point, uint8_t lowest) {
    const Float low = splat(static_cast<float>(lowest - zero_point));
    const auto whole = [&](int i) {
      return vreinterpretq_u16_s32(vcvtnq_s32_f32(at_least(x[i], low)));
    };
    const auto pair = [&](int i) {
      return vreinterpretq_u8_u16(vuzp1q_u16(whole(i), whole(i + 1)));
    };
    return {vaddq_u8(vuzp1q_u8(pair(0), pair(2)), vdupq_n_u8(zero_point))};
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
      rows[pair] = vcombine_u8(vld1_u8(a[2 * pair] + k), vld1_u8(a[second_of(pair)] + k));
    }
    multiply_pairs(rows, b);
  }

  EDGEWISE_INLINE void multiply_vector(const uint8_t* const (&a)[Rows], int64_t k, const int8_t* b,
                                       int64_t b_stride) {
    uint8x16_t early[kPairs], late[kPairs];
    EDGEWISE_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
      const uint64x2_t first = vreinterpretq_u64_u8(vld1q_u8(a[2 * pair] + k));
      const uint64x2_t second = vreinterpretq_u64_u8(vld1q_u8(a[second_of(pair)] + k));
      early[pair] = vreinterpretq_u8_u64(vzip1q_u64(first, second));
      late[pair] = vreinterpretq_u8_u64(vzip2q_u64(first, second));
      asm volatile("" : "+w"(early[pair]), "+w"(late[pair]));  // Or Clang keeps the rows, too.
    }
    multiply_pairs(early, b);
    multiply_pairs(late, b + b_stride);
  }

  EDGEWISE_INLINE Ints sum(int r, int v) const {
    const int32x4_t left = squares_[r / 2][2 * v], right = squares_[r / 2][2 * v + 1];
    return r % 2 == 0 ? vcombine_s32(vget_low_s32(left), vget_low_s32(right))
                      : vcombine_s32(vget_high_s32(left), vget_high_s32(right));
  }

 private:
  static constexpr int second_of(int pair) { return 2 * pair + 1 < Rows ? 2 * pair + 1 : 2 * pair; }

  EDGEWISE_INLINE void multiply_pairs(const uint8x16_t (&rows)[kPairs], const int8_t* b) {
    EDGEWISE_UNROLL for (int i = 0; i < 2 * Vectors; ++i) {
      const int8x16_t columns = vld1q_s8(b + 16 * i);
      EDGEWISE_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
        // The tile fills the registers, and compilers that may reorder this run out of them.
        asm volatile("usmmla %0.4s, %1.16b, %2.16b"
                     : "+w"(squares_[pair][i])
                     : "w"(rows[pair]), "w"(columns));
      }
    }
  }

  int32x4_t squares_[kPairs][2 * Vectors];
};

}  // namespace edgewise::cpu::micro
#endif

#if defined(EDGEWISE_DOTPROD) || defined(EDGEWISE_I8MM)
namespace edgewise::cpu::micro {

/// The inputs stay in registers, and each vector of the panel is summed only when it is asked for.
template <int Bits, int Rows, int Vectors>
class BlockSums<neon::Integers, Bits, Rows, Vectors> {
  using Ints = Int<neon::Integers>;
#ifdef EDGEWISE_I8MM
  static constexpr int kPairs = Rows / 2;
#else
  static constexpr int kPairs = 0;
#endif

 public:
  EDGEWISE_INLINE BlockSums(const InputBlock* const (&a)[Rows], const uint8_t* codes)
      : a_(a), codes_(codes) {
    EDGEWISE_UNROLL for (int half = 0; half < 2; ++half) {
      Ints(&x)[Rows] = inputs_[half];
      EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) x[r] =
          vreinterpretq_s32_s8(vld1q_s8(a[r]->codes + 16 * half));
      // SMMLA takes the even quads of two rows at once, and then the odd ones.
      EDGEWISE_UNROLL for (int r = 0; r < 2 * kPairs; r += 2) {
        const Ints even = vuzp1q_s32(x[r], x[r + 1]);
        x[r + 1] = vuzp2q_s32(x[r], x[r + 1]);
        x[r] = even;
      }
    }
  }

  EDGEWISE_INLINE void get(int v, Ints (&sums)[Rows]) const {
    EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) sums[r] =
        vdupq_n_s32(Bits == 4 ? a_[r]->centring : 0);
#ifdef EDGEWISE_I8MM
    EDGEWISE_UNROLL for (int r = 0; r < 2 * kPairs; r += 2) sums[r] = sums[r + 1] =
        low_halves(sums[r], sums[r + 1]);
    EDGEWISE_UNROLL for (int i = 0; i < 8 && kPairs > 0; ++i) {
      const int half = i / 4, side = i / 2 % 2, odd = i % 2;
      const Ints first = stored(4 * half + odd, v), second = stored(4 * half + 2 + odd, v);
      const int8x16_t columns =
          weights(side == 0 ? vzip1q_s32(first, second) : vzip2q_s32(first, second), odd);
      EDGEWISE_UNROLL for (int r = 0; r < 2 * kPairs; r += 2) {
        sums[r + side] =
            vmmlaq_s32(sums[r + side], vreinterpretq_s8_s32(inputs_[half][r + odd]), columns);
      }
    }
    EDGEWISE_UNROLL for (int r = 0; r < 2 * kPairs; r += 2) {
      const Ints upper = low_halves(sums[r], sums[r + 1]);
      sums[r + 1] = vcombine_s32(vget_high_s32(sums[r]), vget_high_s32(sums[r + 1]));
      sums[r] = upper;
    }
#endif
    add_quads(v, sums, std::make_integer_sequence<int, 8>{});
  }

 private:
  static Ints low_halves(Ints a, Ints b) { return vcombine_s32(vget_low_s32(a), vget_low_s32(b)); }

  /// The codes that meet inputs 4 * quad to 4 * quad + 3. With 4 bits, two quads share them.
  EDGEWISE_INLINE Ints stored(int quad, int v) const {
    return vreinterpretq_s32_u8(vld1q_u8(codes_ + (quad * Bits / 8 * kBlockPanel + 4 * v) * 4));
  }

  EDGEWISE_INLINE static int8x16_t weights(Ints codes, int quad) {
    const uint8x16_t bytes = vreinterpretq_u8_s32(codes);
    if (Bits == 8) return vreinterpretq_s8_u8(bytes ^ 0x80);
    return vreinterpretq_s8_u8(quad % 2 == 0 ? bytes & 15 : bytes >> 4);
  }

  /// For the rows that have no partner.
  template <int Quad, int... Later>
  EDGEWISE_INLINE void add_quads(int v, Ints (&sums)[Rows],
                                 std::integer_sequence<int, Quad, Later...> /*quads*/) const {
    EDGEWISE_UNROLL for (int r = 2 * kPairs; r < Rows; ++r) {
      sums[r] = vdotq_laneq_s32(sums[r], weights(stored(Quad, v), Quad),
                                vreinterpretq_s8_s32(inputs_[Quad / 4][r]), Quad % 4);
    }
    if constexpr (sizeof...(Later) > 0) add_quads(v, sums, std::integer_sequence<int, Later...>{});
  }

  const InputBlock* const (&a_)[Rows];
  const uint8_t* codes_;
  Ints inputs_[2][Rows];
};

}  // namespace edgewise::cpu::micro
#endif
