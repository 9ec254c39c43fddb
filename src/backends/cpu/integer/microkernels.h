// The inner loops on 8-bit integers. The rules of micro/microkernels.h hold here too, and results
// must be the same to the bit in every instruction set: see ops/quantized.h.
#pragma once

#include "backends/cpu/micro/microkernels.h"

namespace edgewise::cpu {

/// How an instruction set wants the operands of an int8 GEMM.
struct DotForm {
  /// How many elements along the depth one instruction multiplies and sums for each result.
  int group;
  /// 2 if inputs are widened first. That is the exact way where bytes would be summed in 16 bits.
  int input_bytes;
  /// What inputs are XORed with first, where only signed bytes can be multiplied.
  uint8_t flip;
  RowAccess access = RowAccess::kBroadcast;

  bool operator==(const DotForm&) const = default;
};

inline constexpr DotForm kWidenedPairs = {2, 2, 0};
inline constexpr DotForm kByteQuads = {4, 1, 0};
inline constexpr DotForm kSignedByteQuads = {4, 1, 0x80, RowAccess::kLanes};
inline constexpr DotForm kByteOctets = {8, 1, 0, RowAccess::kPairs};

/// Integer tiles leave one register for a product that is yet to be added.
inline constexpr int kSpareIntegerRegisters = 1;

/// The commonest kind of RequantizeArgs: Result::kUint8 with no addend.
struct PlainRequantization {
  const int32_t* offsets;
  const float* scales;
  const float* biases;
  Clamp clamp;
  int32_t zero_point;
  uint8_t* output;
};

/// sums = offsets + A * B, for one panel. A segment's offset is in bytes and its depth in groups.
struct DotArgs {
  int64_t rows;
  const uint8_t* const* a;
  int64_t a_offset;
  const Segment* segments;
  int64_t segment_count;
  const int8_t* b;  ///< [group along the depth][column][element of the group]
  int64_t b_stride;
  const int32_t* offsets;
  int64_t columns;
  int32_t* sums;  ///< Whole vectors are written.
  int64_t sums_stride;
  const void* prefetch;
  int64_t prefetch_step;
  /// If there is one, the results go to `y` as uint8. That needs whole vectors of columns, and a
  /// DotForm of single bytes.
  const PlainRequantization* plain;
  void* const* y;
  int64_t y_offset;
};

/// The fewest pixels that DotMicrokernels::stage_three_planes takes.
inline constexpr int kPlanePixels = 16;

/// One output row of a depthwise convolution, tap by tap; see WindowArgs.
struct Int8WindowArgs {
  const uint8_t* input;
  int64_t input_offset;
  int64_t column_stride;
  const TapRun* runs;
  int64_t run_count;
  /// The runs outside this range lie in the padding.
  int64_t first_inside;
  int64_t end_inside;
  int32_t padding;
  const int8_t* weights;
  int64_t taps;
  const int32_t* offsets;
  int32_t* sums;  ///< Whole vectors, and whole groups of pixels, are written.
  int64_t sums_stride;
  int64_t pixels;
  int64_t channels;
};

struct Int8WinogradOutputArgs {
  const int32_t* products;  ///< [position][tile][stride]
  const int32_t* offsets;
  int32_t* sums;  ///< [row of a tile][tile][column of a tile][stride]
  int64_t tiles;
  int64_t columns;
  int64_t stride;
};

/// Rows of float32, or of integers with their scale and zero point.
struct ScaledRows {
  const void* const* rows;
  int64_t offset;
  bool is_float;
  bool repeats;
  float scale;
  int32_t zero_point;
};

enum class Addend : uint8_t { kNone, kUint8, kFloats, kCount };
/// A uint8 result has a multiplier for each column, or has it folded into the other factors.
enum class Result : uint8_t { kFloats, kUint8, kMultipliedUint8, kCount };

/// y = clamp(sums * scales + biases + addend), and then as its Result says.
struct RequantizeArgs {
  int64_t rows;
  int64_t columns;
  const int32_t* sums;
  int64_t sums_stride;
  const float* scales;
  const float* biases;
  const float* multipliers;
  ScaledRows addend;
  Clamp clamp;
  void* const* y;
  int64_t y_offset;
  int32_t zero_point;
};

/// y = clamp(a + b) or clamp(a * b), as floats or, times `multiplier`, as uint8.
struct ScaledBinaryArgs {
  int64_t rows;
  int64_t columns;
  ScaledRows a;
  ScaledRows b;
  Clamp clamp;
  void* const* y;
  bool gives_floats;
  float multiplier;
  int32_t zero_point;
};

/// For Quantize and Dequantize.
struct ConvertArgs {
  int64_t rows;
  int64_t columns;
  const void* const* x;
  void* const* y;
  float scale;
  int32_t zero_point;
};
enum class Stored : uint8_t { kUint8, kUint16, kInt16, kCount };

/// y = table[x], in each row.
struct LookupArgs {
  int64_t rows;
  int64_t columns;
  const void* const* x;
  void* const* y;
  const uint8_t* table;
};

/// Block weights (ops/blocks.h) are packed in panels of this many rows, on every processor. A panel
/// has four bytes of codes of each row in turn, and one scale of each row in turn.
inline constexpr int kBlockPanel = 16;

/// One block of inputs, rounded to 8 bits.
struct InputBlock {
  static constexpr int kSize = 32;

  /// For 4-bit weights, each eight are in the order 0, 2, 4, 6, 1, 3, 5, 7.
  int8_t codes[kSize];
  float scale;
  /// What centring the weights' codes adds to a sum.
  int32_t centring;
};

/// C = A * B^T * factors + bias, and then plus or times `other`.
struct BlockGemmArgs {
  int64_t rows;
  const InputBlock* a;  ///< [rows, blocks]
  int64_t blocks;
  // These four start at the first panel, and have whole ones.
  const uint8_t* codes;
  const uint16_t* scales;
  const float* factors;
  const float* bias;
  const float* const* other;  ///< May be null, or `c`.
  bool multiplies;
  float* const* c;
  int64_t c_offset;  ///< Also applies to `other`.
  int64_t columns;
};

/// How many quads (see quads.h) hold a row of a window.
constexpr int quads_in(int taps) { return (taps + 3) / 4; }

/// How many quads the windows of a line read from a row, if `group` pixels are computed at once.
constexpr int64_t quad_columns(int64_t pixels, int group, int quads, int apart) {
  return (pixels + group - 1) / group * group + int64_t{quads - 1} * apart;
}

/// One input row as quads. A quad starts wherever a window does.
struct QuadRowArgs {
  const uint8_t* input;
  int64_t pixel_stride;
  int64_t width;
  int64_t pad_before;
  uint8_t padding;
  int64_t channels;
  int32_t* quads;  ///< [vector of channels][column][lane]
  int64_t columns;
};

struct QuadWeightsArgs {
  const int8_t* weights;  ///< [vector of channels][row][tap][lane]
  int64_t window_rows;
  int64_t taps;
  const int32_t* offsets;
  int64_t channels;
  /// For each vector of channels, what its sums start from and then the quads of each row.
  int32_t* quads;
};

struct QuadMicrokernels {
  Microkernel<QuadWeightsArgs> weights;
  Microkernel<QuadRowArgs> row[2];  ///< By the stride, less one.
  /// As IntegerMicrokernels::ring_to_uint8. With no requantization, it gives int32 sums.
  void (*windows[kTapByTap][2])(const RingArgs&, const PlainRequantization*);
};

/// What depends on the DotForm. An extension of an instruction set has only these of its own.
struct DotMicrokernels {
  Microkernel<DotArgs> dot[kMaxTileVectors];  ///< By vectors in a row of sums, less one.
  /// Copies inputs into the DotForm.
  void (*stage)(uint8_t* to, const uint8_t* from, int64_t count);
  /// The same for three planes, such as the colours of a photo, to pixels of 3 inputs or of 4.
  void (*stage_three_planes[2])(uint8_t* to, const uint8_t* from, int64_t plane_stride,
                                int64_t pixels);
  // These two are for weights of 4 bits, and of 8.
  void (*round_blocks[2])(InputBlock* to, const float* from, int64_t blocks);
  Microkernel<BlockGemmArgs> block_gemm[2];
  QuadMicrokernels quads;  ///< Only where inputs stay bytes.
};

struct IntegerMicrokernels {
  DotMicrokernels widened;
  Microkernel<Int8WindowArgs> sliding_window;
  // These two write whole vectors.
  Microkernel<MoveArgs<uint8_t>> inputs_to_floats;
  Microkernel<MoveArgs<int8_t>> weights_to_floats;
  /// As Microkernels::ring_convolve, for whole vectors of channels. Offsets are below 2^23, so
  /// that floats hold the sums exactly.
  void (*ring_to_uint8[kTapByTap][2])(const RingArgs&, const PlainRequantization&);
  Microkernel<RequantizeArgs> requantize[static_cast<int>(Addend::kCount)]
                                        [static_cast<int>(Result::kCount)];
  /// Takes `sums` for floats that only lack their multipliers and their rounding.
  Microkernel<RequantizeArgs> round_floats;
  /// As the float ones, but the same to the bit everywhere.
  Microkernel<UnaryArgs> unary[static_cast<int>(Unary::kCount)];
  Microkernel<ScaledBinaryArgs> add;
  Microkernel<ScaledBinaryArgs> multiply;
  Microkernel<ConvertArgs> quantize[static_cast<int>(Stored::kCount)];
  Microkernel<ConvertArgs> dequantize[static_cast<int>(Stored::kCount)];
  Microkernel<LookupArgs> lookup;
  /// y[i] = the largest of rows[j][i].
  void (*max_of_rows)(uint8_t* y, const uint8_t* const* rows, int64_t count, int64_t columns);
  /// sums[i] = the sum of x[j * stride + i]. Whole vectors are written.
  void (*sum_of_rows)(int32_t* sums, const uint8_t* x, int64_t stride, int64_t count,
                      int64_t columns);

  // For Winograd.
  Microkernel<DotArgs> dot_words[kMaxTileVectors];
  /// Of 4x4 pixels, which have at least two vectors' lanes of channels.
  void (*winograd_input)(int16_t* transformed, int64_t position_stride,
                         const uint8_t* const* pixels, int64_t channels);
  Microkernel<Int8WinogradOutputArgs> winograd_output;
};

// Each is defined only where the compiler can target it.
extern const IntegerMicrokernels kAvx512Integers;
extern const IntegerMicrokernels kAvx2Integers;
extern const IntegerMicrokernels kNeonIntegers;
extern const IntegerMicrokernels kPortableIntegers;
extern const DotMicrokernels kAvx512VnniDots;
extern const DotMicrokernels kAvxVnniDots;
extern const DotMicrokernels kNeonI8mmDots;
extern const DotMicrokernels kNeonDotprodDots;

}  // namespace edgewise::cpu
