// In SME's streaming mode most of NEON is illegal, and few compilers know that mode. So this file
// is compiled for the general registers alone, and only its assembly touches the others.
//
// The four 16x16 tiles of ZA are the quarters of one tile of sums. p0 is all lanes, and p1 and p2
// are those of the left and the right half that are in use.
#include "backends/cpu/micro/outer.h"

#define EDGEWISE_SME(...) asm volatile(".arch_extension sme\n" __VA_ARGS__)

namespace edgewise::cpu {
namespace {

constexpr int64_t kLanes = kOuterTile / 2;

int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

/// Changing the mode clears the vector registers, of which callers count on d8 to d15.
class StreamingMode {
 public:
  StreamingMode() {
    EDGEWISE_SME(
        "st1 {v8.1d-v11.1d}, [%0]\n st1 {v12.1d-v15.1d}, [%1]\n smstart\n ptrue p0.s" ::"r"(saved_),
        "r"(saved_ + 4)
        : "memory");
  }
  ~StreamingMode() {
    EDGEWISE_SME("smstop\n ld1 {v8.1d-v11.1d}, [%0]\n ld1 {v12.1d-v15.1d}, [%1]" ::"r"(saved_),
                 "r"(saved_ + 4)
                 : "memory");
  }

 private:
  uint64_t saved_[8];
};

void use_columns(int64_t count) {
  EDGEWISE_SME("whilelt p1.s, xzr, %0\n whilelt p2.s, %1, %0" ::"r"(count), "r"(kLanes) : "cc");
}

/// Row `row` of the tile gets the lanes p1 of `from`.
void load_row(int64_t row, const float* from) {
  if (row < kLanes) {
    EDGEWISE_SME("mov x12, %0\n ld1w {za0h.s[w12, 0]}, p1/z, [%1]" ::"r"(row), "r"(from)
                 : "x12", "memory");
  } else {
    EDGEWISE_SME("mov x12, %0\n ld1w {za2h.s[w12, 0]}, p1/z, [%1]" ::"r"(row - kLanes), "r"(from)
                 : "x12", "memory");
  }
}

void store_column(int64_t column, float* to) {
  EDGEWISE_SME(
      "mov x12, %0\n"
      "st1w {za0v.s[w12, 0]}, p0, [%1]\n"
      "st1w {za2v.s[w12, 0]}, p0, [%2]" ::"r"(column),
      "r"(to), "r"(to + kLanes)
      : "x12", "memory");
}

/// Rows go into ZA, and columns come out. Those of a short tile are filled up with zeros.
void transpose(const GemmArgs& args, int64_t first, int64_t rows, float* to) {
  EDGEWISE_SME("zero {za}" ::);
  for (int64_t i = 0; i < args.segment_count; ++i) {
    const Segment& segment = args.segments[i];
    for (int64_t k = 0; k < segment.depth; k += kLanes) {
      const int64_t count = least(segment.depth - k, kLanes);
      use_columns(count);
      for (int64_t r = 0; r < rows; ++r) load_row(r, args.a[first + r] + segment.offset + k);
      for (int64_t j = 0; j < count; ++j, to += kOuterTile) store_column(j, to);
    }
  }
}

void multiply(const float* a, const float* b, int64_t depth) {
  EDGEWISE_SME("zero {za}" ::);
  for (const float* end = a + depth * kOuterTile; a != end; a += kOuterTile, b += kOuterTile) {
    EDGEWISE_SME(
        "ld1w {z0.s}, p0/z, [%0]\n"
        "ld1w {z2.s}, p0/z, [%1]\n"
        "ld1w {z1.s}, p0/z, [%0, #1, mul vl]\n"
        "ld1w {z3.s}, p0/z, [%1, #1, mul vl]\n"
        "fmopa za0.s, p0/m, p0/m, z0.s, z2.s\n"
        "fmopa za1.s, p0/m, p0/m, z0.s, z3.s\n"
        "fmopa za2.s, p0/m, p0/m, z1.s, z2.s\n"
        "fmopa za3.s, p0/m, p0/m, z1.s, z3.s" ::"r"(a),
        "r"(b)
        : "memory");
  }
}

/// Brings one row of sums into z0 and z1.
void take_row(int64_t row) {
  if (row < kLanes) {
    EDGEWISE_SME(
        "mov x12, %0\n mova z0.s, p0/m, za0h.s[w12, 0]\n mova z1.s, p0/m, za1h.s[w12, 0]" ::"r"(row)
        : "x12");
  } else {
    EDGEWISE_SME(
        "mov x12, %0\n mova z0.s, p0/m, za2h.s[w12, 0]\n mova z1.s, p0/m, za3h.s[w12, 0]" ::"r"(
            row - kLanes)
        : "x12");
  }
}

void add_to_row(const float* terms) {
  EDGEWISE_SME(
      "ld1w {z2.s}, p1/z, [%0]\n"
      "ld1w {z3.s}, p2/z, [%0, #1, mul vl]\n"
      "fadd z0.s, z0.s, z2.s\n"
      "fadd z1.s, z1.s, z3.s" ::"r"(terms)
      : "memory");
}

/// The bounds are in z4 and z5.
void clamp_and_store_row(float* to) {
  EDGEWISE_SME(
      "fmax z0.s, p0/m, z0.s, z4.s\n"
      "fmax z1.s, p0/m, z1.s, z4.s\n"
      "fmin z0.s, p0/m, z0.s, z5.s\n"
      "fmin z1.s, p0/m, z1.s, z5.s\n"
      "st1w {z0.s}, p1, [%0]\n"
      "st1w {z1.s}, p2, [%0, #1, mul vl]" ::"r"(to)
      : "memory");
}

}  // namespace

void outer_gemm(const OuterArgs& args) {
  const GemmArgs& gemm = args.gemm;
  const StreamingMode mode;
  EDGEWISE_SME("ld1rw {z4.s}, p0/z, [%0]\n ld1rw {z5.s}, p0/z, [%1]" ::"r"(&gemm.clamp.low),
               "r"(&gemm.clamp.high)
               : "memory");
  for (int64_t row = 0; row < gemm.rows && args.transposes; row += kOuterTile) {
    transpose(gemm, row, least(gemm.rows - row, kOuterTile), args.transposed + row * args.depth);
  }
  for (int64_t column = 0; column < gemm.columns; column += kOuterTile) {
    use_columns(gemm.columns - column);
    for (int64_t row = 0; row < gemm.rows; ++row) {
      if (row % kOuterTile == 0) {
        multiply(args.transposed + row * args.depth, gemm.b + column * args.depth, args.depth);
      }
      take_row(row % kOuterTile);
      add_to_row(gemm.bias + column);
      if (gemm.addend != nullptr) add_to_row(gemm.addend[row] + gemm.c_offset + column);
      clamp_and_store_row(gemm.c[row] + gemm.c_offset + column);
    }
  }
}

int64_t streaming_vector_bytes() {
  int64_t bytes = 0;
  EDGEWISE_SME("rdsvl %0, #1" : "=r"(bytes));
  return bytes;
}

}  // namespace edgewise::cpu
