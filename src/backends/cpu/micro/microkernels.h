// The inner loops that each instruction set provides, and their arguments.
//
// The other headers of this folder define them once, as templates over the vector layer. They are
// compiled with each instruction set's flags, so they may call no inline function that is not
// itself such a template: the linker could pick that copy for code that runs on any processor.
#pragma once

#include <cstdint>

namespace edgewise::cpu {

/// The activation that is cheap enough to apply to sums while they are in registers.
struct Clamp {
  bool active;  ///< If not, the bounds are infinite.
  float low;
  float high;
};

inline constexpr int kMaxTileVectors = 4;

/// How a GEMM's tile brings A to the multipliers.
enum class RowAccess : uint8_t {
  kBroadcast,  ///< One element at a time, in all lanes of one register.
  kLanes,      ///< Each row has a register, whose lanes are successive steps along the depth.
  kPairs,      ///< The same, but an instruction takes two rows.
  kColumns,    ///< A is transposed, and an instruction is the outer product of two vectors.
};

/// How many rows of sums fit in the registers, beside what is held of A and B.
constexpr int tile_rows(int registers, int vectors, RowAccess access) {
  const int for_b = access == RowAccess::kPairs ? 1 : vectors;
  const int fitting = access == RowAccess::kBroadcast ? (registers - for_b - 1) / vectors
                                                      : (registers - for_b) / (vectors + 1);
  return fitting < 8 ? fitting - (access == RowAccess::kPairs ? fitting % 2 : 0) : 8;
}

/// A run of adjacent elements in each row of A.
struct Segment {
  int64_t offset;
  int64_t depth;
};

/// C = clamp(A * B + bias + addend), for one panel of columns. Rows are tables of pointers, so
/// they may be pixels of an image, windows of a convolution or slices of a concatenation.
struct GemmArgs {
  int64_t rows;
  const float* const* a;
  int64_t a_offset;
  const Segment* segments;
  int64_t segment_count;
  const float* b;  ///< Whole vectors of each row are read.
  int64_t b_stride;
  const float* bias;           ///< May be null.
  const float* const* addend;  ///< May be null, or `c`.
  float* const* c;
  int64_t c_offset;  ///< Also applies to the addend.
  int64_t columns;
  Clamp clamp;
  /// Memory that is needed next. Each step along the depth fetches `prefetch_step` bytes more.
  const void* prefetch;
  int64_t prefetch_step;
};

inline constexpr int kRowPanels = 4;

/// One row of C for kRowPanels whole panels at once. A lone row waits for its weights, which memory
/// delivers faster as several streams. Nothing is fetched ahead.
struct RowGemmArgs {
  GemmArgs first;
  int64_t panel_stride;
};

inline constexpr int kMaxSparseVectors = 12;

/// masks[segment * rows + row] has a bit for each element of that segment that is not zero.
struct NonzeroArgs {
  int64_t rows;
  const float* const* a;
  const Segment* segments;  ///< At most 64 deep.
  int64_t segment_count;
  uint64_t* masks;
};

/// A GEMM of whole vectors, whose depth is the elements that each row's mask marks. It needs a
/// bias or an addend, and fetches ahead for each row.
struct SparseArgs {
  GemmArgs gemm;
  const uint64_t* masks;
  int64_t addend_offset;  ///< In place of `c_offset`.
};

/// Winograd's F(m, 3) for m = 2, 4 and 6 is at index m / 2 - 1.
inline constexpr int kWinogradSizes = 3;

struct WinogradInputArgs {
  const float* const* pixels;  ///< (m + 2)^2, row by row.
  int64_t channels;
  float* transformed;  ///< Whole vectors are written.
  int64_t position_stride;
  float* energy;  ///< Receives the sum of the squares of all inputs.
};

/// energies[i] = the sum of the squares of pixel i's channels.
struct EnergyArgs {
  int64_t count;
  const float* const* pixels;
  int64_t channels;
  float* energies;
};

struct WinogradOutputArgs {
  const float* transformed;
  int64_t position_stride;
  const float* bias;
  const float* const* addend;  ///< May be null.
  float* const* pixels;        ///< m^2, row by row.
  int64_t offset;              ///< Applies to the pixels and the addend.
  int64_t channels;
  Clamp clamp;
};

/// A sliding window works on this many output pixels at once.
inline constexpr int kWindowPixels = 8;

/// Adjacent taps in one row of a window.
struct TapRun {
  int64_t input;    ///< Where the first tap of the first output pixel reads.
  int64_t weights;  ///< The index of the first tap.
  /// For each group of kWindowPixels outputs, a bit for each input column that is not padding.
  const uint32_t* masks;
};

/// One output row of a depthwise convolution or a pool.
struct WindowArgs {
  const float* input;
  int64_t input_offset;
  int64_t column_stride;
  const TapRun* runs;
  int64_t run_count;
  const float* weights;  ///< [vector of channels][tap][lane]
  int64_t taps;
  const float* bias;
  const float* addend;  ///< May be null.
  int64_t addend_stride;
  /// An average is scaled by `row_scale` and by one of these for each pixel.
  const float* column_scales;
  float row_scale;
  float* output;
  int64_t output_stride;
  int64_t pixels;
  int64_t channels;
  Clamp clamp;
};

enum class Fold : uint8_t { kWeighted, kSum, kMax, kMin };

/// The taps in a TapRun and the columns between outputs. The last serves any window, tap by tap.
struct WindowShape {
  int taps;
  int stride;
};
inline constexpr WindowShape kWindowShapes[] = {{3, 1}, {3, 2}, {5, 1}, {5, 2}, {7, 1}, {1, 1}};
inline constexpr int kWindowShapeCount = sizeof(kWindowShapes) / sizeof(WindowShape);

inline constexpr int kTapByTap = kWindowShapeCount - 1;

/// Wide pools are rare, and go tap by tap.
constexpr bool is_unrolled(WindowShape shape, Fold fold) {
  return fold == Fold::kWeighted || shape.taps <= 3;
}

/// A window over a ring works on one of these numbers of output pixels at once.
inline constexpr int kRingPixels[] = {7, 8};

/// Some output rows of a depthwise convolution or a pool, whose input rows are padded: above and
/// below, at both ends, to whole groups of pixels, and to whole vectors.
struct RingArgs {
  const float* const* rows;
  int64_t row_step;  ///< From one line's first row to the next's.
  int64_t window_rows;
  int64_t pitch;         ///< From one input pixel to the next.
  const float* weights;  ///< [vector of channels][tap][lane]
  const float* bias;
  /// If so, the sums are whole numbers, and the bias and the output are int32.
  bool gives_integers;
  Clamp clamp;
  float* output;
  int64_t line_stride;
  int64_t pixel_stride;
  int64_t lines;
  int64_t pixels;
  int64_t channels;
};

// clang-format off
enum class Unary : uint8_t {
  kAbs, kClip, kCos, kElu, kErf, kExp, kGelu, kGeluTanh, kHardSigmoid, kHardSwish, kLeakyRelu,
  kLog, kMish, kReciprocal, kSigmoid, kSilu, kSin, kSoftplus, kSqrt, kTanh, kCount
};
// clang-format on
enum class Binary : uint8_t { kAdd, kSub, kMul, kDiv, kMax, kMin, kPRelu, kCount };

/// y = f(x) over `columns` elements from `offset` on, in each row.
struct UnaryArgs {
  int64_t rows;
  const float* const* x;
  float* const* y;
  int64_t offset;
  int64_t columns;
  float alpha;
  float beta;
};

/// y = clamp(f(a, b)). An operand that repeats is one element for each row.
struct BinaryArgs {
  int64_t rows;
  const float* const* a;
  const float* const* b;
  float* const* y;
  int64_t columns;
  bool a_repeats;
  bool b_repeats;
  Clamp clamp;
};

/// y = softmax(scale * x + mask), in each row.
struct SoftmaxArgs {
  int64_t rows;
  const float* const* x;
  const float* const* mask;  ///< May be null.
  float* const* y;
  int64_t columns;
  float scale;
  /// May be null. Wherever the mask is at most `cutoff`, the larger of it and this is the score.
  const float* fill;
  float cutoff = 0;
};

struct LayerNormArgs {
  int64_t rows;
  const float* const* x;
  float* const* y;
  int64_t columns;
  const float* scale;
  const float* bias;
  float epsilon;
  /// If not, it is an RmsNorm.
  bool centres = true;
};

/// y = x * cos -+ partner * sin, for one head; see ops::Rotary.
struct RotaryArgs {
  const float* x;
  const float* cos;
  const float* sin;
  float* y;
  int64_t turned;
  bool interleaved;
};

/// The part of a softmax that some of its terms give.
struct PartialSoftmax {
  float largest;
  /// The sum of exp(score - largest).
  float total;
};

/// y[i] = scale * fold over j of x[i * result_stride + j * element_stride]. One stride is 1.
struct ReduceArgs {
  const float* x;
  float* y;
  int64_t results;
  int64_t result_stride;
  int64_t elements;
  int64_t element_stride;
  float scale;
};

/// y = the sum of weights[i] * x[i].
struct BlendArgs {
  int64_t count;
  const float* const* x;
  const float* weights;
  float* y;
  int64_t columns;
};

/// to[i * to_stride + j] = from[i * from_stride + j], or from[j * from_stride + i] if transposing.
template <typename T = float>
struct MoveArgs {
  const T* from;
  int64_t from_stride;
  float* to;
  int64_t to_stride;
  int64_t rows;
  int64_t columns;
};

template <typename Args>
using Microkernel = void (*)(const Args&);

struct Microkernels {
  Microkernel<GemmArgs> gemm[kMaxTileVectors];  ///< By vectors in a row of C, less one.
  Microkernel<RowGemmArgs> row_gemm[kMaxTileVectors];
  // These two are null unless Isa::skips_zeros.
  Microkernel<NonzeroArgs> find_nonzeros;
  Microkernel<SparseArgs> sparse_gemm[kMaxSparseVectors];
  Microkernel<WinogradInputArgs> winograd_input[kWinogradSizes];
  Microkernel<WinogradOutputArgs> winograd_output[kWinogradSizes];
  Microkernel<EnergyArgs> energy;
  Microkernel<WindowArgs> sliding_window[kWindowShapeCount]
                                        [3];          ///< By shape and Fold, but for kMin.
  Microkernel<RingArgs> ring_convolve[kTapByTap][2];  ///< By shape and by kRingPixels.
  Microkernel<RingArgs> ring_max[kTapByTap][2];
  Microkernel<UnaryArgs> unary[static_cast<int>(Unary::kCount)];
  Microkernel<BinaryArgs> binary[static_cast<int>(Binary::kCount)];
  Microkernel<ReduceArgs> reduce[4];  ///< By Fold, but for kWeighted.
  Microkernel<SoftmaxArgs> softmax;
  Microkernel<LayerNormArgs> layer_norm;
  Microkernel<RotaryArgs> rotary;
  /// With scores of scale * x + mask, replaces each x by exp(score - largest). `mask` may be null.
  PartialSoftmax (*exponentiate)(float* x, const float* mask, int64_t count, float scale);
  /// From float16, in whole vectors. Meanwhile it fetches as many bytes from `next`.
  void (*widen_halves)(float* to, const uint16_t* from, int64_t count, const void* next);
  Microkernel<BlendArgs> blend;
  Microkernel<MoveArgs<>> copy;
  Microkernel<MoveArgs<>> transpose;
  /// Keeps the multipliers busy without touching memory, and returns how many it multiplied.
  int64_t (*multiply_only)(int64_t rounds, float& seed);
};

/// Rounds rows of floats to 16 bits. A *word* is two of those, and has the place of one float. A
/// row of odd length ends in a zero.
struct NarrowArgs {
  const float* from;
  int64_t row_stride;
  int64_t column_stride;
  float* to;
  int64_t to_stride;
  int64_t rows;
  int64_t columns;
};

/// For float16 or bfloat16. A and B are words, which also measure the depth. The rest is float32.
struct HalfMicrokernels {
  Microkernel<GemmArgs> gemm[kMaxTileVectors];
  Microkernel<NarrowArgs> narrow;
};

// Each is defined only where the compiler can target it.
extern const HalfMicrokernels kAvx512Bfloat16s;
extern const HalfMicrokernels kNeonBfloat16s;
extern const HalfMicrokernels kNeonFloat16s;
extern const Microkernels kAvx512Microkernels;
extern const Microkernels kAvx2Microkernels;
extern const Microkernels kNeonMicrokernels;
extern const Microkernels kPortableMicrokernels;

}  // namespace edgewise::cpu
