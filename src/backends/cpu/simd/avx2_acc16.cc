// See integer/acc16.h.
#include "backends/cpu/integer/acc16.h"
#include "backends/cpu/micro/vectors.h"
#include "backends/cpu/simd/avx2.h"

namespace edgewise::cpu {
namespace avx2 {
namespace {

constexpr int kVectorBytes = 32;
constexpr int kPanelVectors = kAcc16Columns / Simd::kLanes;
/// The weights for one octet of inputs.
constexpr int kStepBytes = kOctet * kAcc16Columns;
constexpr int kExcessShift = 3;
alignas(kVectorBytes) constexpr int16_t kOnes[] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};

/// They wrap.
using Sums = micro::VectorOf<uint32_t, kVectorBytes>::Type;

__m256i load(const void* p) { return _mm256_loadu_si256(static_cast<const __m256i*>(p)); }
void store(void* p, __m256i x) { _mm256_storeu_si256(static_cast<__m256i*>(p), x); }

__m256i splat_quad(const void* p) { return _mm256_broadcastd_epi32(_mm_loadu_si32(p)); }
__m256i splat_octet(const void* p) { return _mm256_broadcastq_epi64(_mm_loadu_si64(p)); }

__m256i load_offsets(const Acc16DotArgs& args, int v) {
  const auto* offsets = reinterpret_cast<const float*>(args.offsets) + v * Simd::kLanes;
  const int64_t left = args.columns - v * Simd::kLanes;
  if (left <= 0) return __m256i{};
  return reinterpret_cast<__m256i>(Simd::load(offsets, micro::lanes_left<Simd>(left)));
}

/// In the upper words of each octet: the two sums of four inputs that share a lane of a product.
__m256i lane_sums(__m256i bytes) {
  const __m256i pairs = _mm256_maddubs_epi16(bytes, _mm256_set1_epi8(1));
  return _mm256_add_epi16(pairs, _mm256_slli_epi64(pairs, 32));
}

/// A bit for each octet that is too large.
template <bool Centred>
int too_large(__m256i x, __m256i centre) {
  const __m256i sums = Centred ? _mm256_max_epi16(lane_sums(_mm256_subs_epu8(x, centre)),
                                                  lane_sums(_mm256_subs_epu8(centre, x)))
                               : lane_sums(x);
  const __m256i beyond = _mm256_subs_epu16(sums, _mm256_set1_epi16(Centred ? 127 : 256));
  return _mm256_movemask_pd(_mm256_castsi256_pd(_mm256_cmpeq_epi64(beyond, __m256i{}))) ^ 0xf;
}

template <bool Centred>
void interleave(const Acc16PackArgs& args, const Acc16Inputs& inputs) {
  const __m256i centre = _mm256_set1_epi8(static_cast<char>(inputs.centre));
  uint8_t *to = inputs.packed, *flags = args.flags;
  for (int64_t row = 0; row < inputs.rows; row += kAcc16Rows) {
    const uint8_t* a[kAcc16Rows];
    EDGEWISE_UNROLL for (int r = 0; r < kAcc16Rows; ++r) {
      a[r] = args.a[row + r < inputs.rows ? row + r : row];
    }
    __m256i totals{};
    for (int64_t i = 0; i < args.segment_count; ++i) {
      const Segment segment = args.segments[i];
      for (int64_t k = segment.offset, end = k + segment.depth * kOctet; k < end; k += kOctet) {
        const __m256i x = _mm256_blend_epi32(
            _mm256_blend_epi32(splat_octet(a[0] + k), splat_octet(a[1] + k), 0x0c),
            _mm256_blend_epi32(splat_octet(a[2] + k), splat_octet(a[3] + k), 0xc0), 0xf0);
        *flags++ = too_large<Centred>(x, centre);
        store(to, Centred ? _mm256_sub_epi8(x, centre) : x);
        to += kVectorBytes;
        if (Centred) totals = _mm256_add_epi64(totals, _mm256_sad_epu8(x, __m256i{}));
      }
    }
    if (!Centred) continue;
    EDGEWISE_UNROLL for (int r = 0; r < kAcc16Rows; ++r) {
      inputs.row_terms[row + r] =
          static_cast<int32_t>(128 * (inputs.centre * inputs.octets * kOctet - totals[r]));
    }
  }
  __builtin_memset(flags, 0, sizeof(uint64_t));
}

void split_octet(uint8_t* octet, int32_t centre, uint8_t* eighths) {
  const __m128i stored = _mm_loadu_si64(octet);
  const __m128i bytes = _mm_add_epi8(stored, _mm_set1_epi8(static_cast<char>(centre)));
  const __m128i words =
      _mm_sub_epi16(_mm_cvtepu8_epi16(bytes), _mm_set1_epi16(static_cast<int16_t>(centre)));
  _mm_storeu_si64(eighths, _mm_packs_epi16(_mm_srai_epi16(words, kExcessShift), __m128i{}));
  _mm_storeu_si64(octet, stored & _mm_set1_epi8((1 << kExcessShift) - 1));
}

bool pack(const Acc16PackArgs& args, Acc16Inputs& inputs) {
  (inputs.centre != 0 ? interleave<true> : interleave<false>)(args, inputs);
  const auto octets = static_cast<uint32_t>(inputs.octets);
  const int64_t vectors = (inputs.rows + kAcc16Rows - 1) / kAcc16Rows * octets;
  const auto flags_from = [&](uint32_t first) {
    return _mm_cvtsi128_si64(_mm_loadu_si64(args.flags + first));
  };
  int64_t large = 0;
  for (uint32_t first = 0; first < vectors; first += sizeof(uint64_t)) {
    large += __builtin_popcountll(flags_from(first));
  }
  if (large > vectors * kAcc16Rows / 4) return false;

  Excess* next = inputs.excess;
  for (uint32_t first = 0; first < vectors; first += sizeof(uint64_t)) {
    for (uint64_t flags = flags_from(first); flags != 0; flags &= flags - 1) {
      const auto bit = static_cast<uint32_t>(__builtin_ctzll(flags));
      const uint32_t vector = first + bit / 8, r = bit % 8;
      next->row = vector / octets * kAcc16Rows + r;
      next->octet = vector % octets;
      split_octet(inputs.packed + int64_t{vector} * kVectorBytes + r * kOctet, inputs.centre,
                  next->eighths);
      next += next->row < inputs.rows ? 1 : 0;
    }
  }
  inputs.excess_count = next - inputs.excess;
  return true;
}

void quads_to_pairs(int8_t* to, const int8_t* b, int64_t octets) {
  const __m256i apart = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15));
  constexpr int kInOrder = _MM_SHUFFLE(3, 1, 2, 0);
  for (int64_t at = 0; at < octets * kStepBytes; at += kStepBytes / 2) {
    const __m256i left = _mm256_shuffle_epi8(load(b + at), apart);
    const __m256i right = _mm256_shuffle_epi8(load(b + at + kVectorBytes), apart);
    store(to + at, _mm256_permute4x64_epi64(_mm256_unpacklo_epi64(left, right), kInOrder));
    store(to + at + kVectorBytes,
          _mm256_permute4x64_epi64(_mm256_unpackhi_epi64(left, right), kInOrder));
  }
}

void unsign_weights(const Acc16Inputs& inputs, Acc16DotArgs& args, int8_t* b, int32_t* offsets) {
  const __m256i centre = _mm256_set1_epi16(static_cast<int16_t>(inputs.centre));
  __m256i totals[kPanelVectors] = {load_offsets(args, 0), load_offsets(args, 1)};
  const int8_t* from = args.b;
  for (int64_t at = 0, end = inputs.octets * kStepBytes; at < end; at += kStepBytes) {
    EDGEWISE_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
      __m256i sums{};
      EDGEWISE_UNROLL for (int quad = 0; quad < 2; ++quad) {
        const int64_t place = at + (quad * kPanelVectors + v) * kVectorBytes;
        const __m256i w = load(from + place);
        store(b + place, w ^ _mm256_set1_epi8(INT8_MIN));
        sums = _mm256_add_epi16(sums, _mm256_maddubs_epi16(_mm256_set1_epi8(1), w));
      }
      totals[v] = _mm256_add_epi32(totals[v], _mm256_madd_epi16(sums, centre));
    }
  }
  EDGEWISE_UNROLL for (int v = 0; v < kPanelVectors; ++v)
      store(offsets + v * Simd::kLanes, totals[v]);
  args.b = b;
  args.offsets = offsets;
}

/// Keeps GCC from reordering what leads to `x`, which would need more registers than there are.
template <typename Vector>
EDGEWISE_INLINE Vector settled(Vector x) {
  asm volatile("" : "+x"(x));
  return x;
}

/// The weights for one octet of inputs, in registers.
template <bool Centred, int Vectors>
class OctetWeights {
 public:
  EDGEWISE_INLINE explicit OctetWeights(const int8_t* b) {
    EDGEWISE_UNROLL for (int i = 0; i < 2 * Vectors; ++i) {
      const int quad = i / Vectors, v = i % Vectors;
      weights_[quad][v] = settled(load(b + (quad * kPanelVectors + v) * kVectorBytes));
    }
  }

  /// Adds the products with `octet`.
  EDGEWISE_INLINE void multiply(const uint8_t* octet, const int16_t*& ones,
                                Sums (&sums)[Vectors]) const {
    __m256i shorts[Vectors];
    const __m256i first = splat_quad(octet);
    EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) shorts[v] =
        settled(pairs(first, weights_[0][v]));
    const __m256i second = splat_quad(octet + kOctet / 2);
    EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
      const __m256i both = _mm256_add_epi16(shorts[v], pairs(second, weights_[1][v]));
      asm volatile("" : "+r"(ones));  // Read them each time: no register is left to hold them.
      sums[v] += settled(reinterpret_cast<Sums>(_mm256_madd_epi16(both, load(ones))));
    }
  }

 private:
  static __m256i pairs(__m256i x, __m256i w) {
    return Centred ? _mm256_maddubs_epi16(w, x) : _mm256_maddubs_epi16(x, w);
  }

  __m256i weights_[2][Vectors];
};

template <bool Centred, int Vectors, int Rows>
EDGEWISE_INLINE void dot_tile(const Acc16Inputs& inputs, const Acc16DotArgs& args,
                              const __m256i (&start)[Vectors], int64_t row, const char*& ahead) {
  Sums sums[Rows][Vectors];
  EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
    const __m256i term = Centred ? splat_quad(inputs.row_terms + row + r) : __m256i{};
    EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] =
        reinterpret_cast<Sums>(_mm256_add_epi32(start[v], term));
  }
  const int16_t* ones = kOnes;
  const uint8_t* a = inputs.packed + row * inputs.octets * kOctet;
  const int8_t *b = args.b, *end = b + inputs.octets * kStepBytes;
  do {
    __builtin_prefetch(ahead, 0, 2);
    ahead += args.prefetch_step;
    const OctetWeights<Centred, Vectors> weights(b);
    EDGEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      weights.multiply(a + r * kOctet, ones, sums[r]);
    }
    a += kVectorBytes;
  } while ((b += kStepBytes) != end);
  EDGEWISE_UNROLL for (int i = 0; i < Rows * Vectors; ++i) {
    const int r = i / Vectors, v = i % Vectors;
    store(args.sums + (row + r) * kAcc16Columns + v * Simd::kLanes,
          reinterpret_cast<__m256i>(sums[r][v]));
  }
}

template <bool Centred, int Vectors>
void dot_panel(const Acc16Inputs inputs, const Acc16DotArgs args) {
  __m256i start[Vectors];
  EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v) start[v] = load_offsets(args, v);
  const auto* ahead = static_cast<const char*>(args.prefetch);
  int64_t row = 0;
  for (; row + kAcc16Rows <= inputs.rows; row += kAcc16Rows) {
    dot_tile<Centred, Vectors, kAcc16Rows>(inputs, args, start, row, ahead);
  }
  if (inputs.rows - row == 1) dot_tile<Centred, Vectors, 1>(inputs, args, start, row, ahead);
  if (inputs.rows - row == 2) dot_tile<Centred, Vectors, 2>(inputs, args, start, row, ahead);
  if (inputs.rows - row == 3) dot_tile<Centred, Vectors, 3>(inputs, args, start, row, ahead);

  const int16_t* ones = kOnes;
  for (const Excess* e = inputs.excess; e != inputs.excess + inputs.excess_count; ++e) {
    Sums more[Vectors] = {};
    OctetWeights<Centred, Vectors>(args.b + int64_t{e->octet} * kStepBytes)
        .multiply(e->eighths, ones, more);
    int32_t* sums = args.sums + int64_t{e->row} * kAcc16Columns;
    EDGEWISE_UNROLL for (int v = 0; v < Vectors; ++v, sums += Simd::kLanes) {
      store(sums, _mm256_add_epi32(load(sums), reinterpret_cast<__m256i>(more[v] << kExcessShift)));
    }
  }
}

void dot(const Acc16Inputs& inputs, const Acc16DotArgs& args) {
  if (args.columns > Simd::kLanes) {
    (inputs.centre != 0 ? dot_panel<true, 2> : dot_panel<false, 2>)(inputs, args);
  } else {
    (inputs.centre != 0 ? dot_panel<true, 1> : dot_panel<false, 1>)(inputs, args);
  }
}

}  // namespace
}  // namespace avx2

constinit const Acc16Microkernels kAvx2Acc16 = {avx2::pack, avx2::quads_to_pairs,
                                                avx2::unsign_weights, avx2::dot};

}  // namespace edgewise::cpu
