// Goes in front of every kernel. The host defines:
//   LANES         the width of a Vector: 4, 8 or 16
//   HALF_STORAGE  whether float32 tensors are stored as float16
//   IMAGES        whether a Source is an image of four elements to a texel, or else a buffer
// Every buffer ends in spare room, so a vector may be loaded past the end of a row.

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define INLINE static inline __attribute__((always_inline))

typedef JOIN(float, LANES) Vector;
typedef JOIN(int, LANES) Mask;

#define EACH_OF_4(f) f(0), f(1), f(2), f(3)
#define EACH_OF_8(f) EACH_OF_4(f), f(4), f(5), f(6), f(7)
#define EACH_OF_16(f) EACH_OF_8(f), f(8), f(9), f(10), f(11), f(12), f(13), f(14), f(15)
#define EACH_LANE JOIN(EACH_OF_, LANES)
#define ITSELF(i) i
#define first_lanes(count) ((Mask)(EACH_LANE(ITSELF)) < (count))

#if HALF_STORAGE
#define Real half
#define load_one(p) vload_half(0, p)
#define load_some(n, p) JOIN(vload_half, n)(0, p)
#define store_one(v, p) vstore_half_rte(v, 0, p)
#define store_some(n, v, p) JOIN(JOIN(vstore_half, n), _rte)(v, 0, p)
#else
#define Real float
#define load_one(p) (*(p))
#define load_some(n, p) JOIN(vload, n)(0, p)
#define store_one(v, p) (*(p) = (v))
#define store_some(n, v, p) JOIN(vstore, n)(v, 0, p)
#endif
#define load(p) load_some(LANES, p)

#if IMAGES
#define Source read_only image1d_buffer_t
#define TEXELS_4(read, image, at) read(image, (at) >> 2)
#define TEXELS_8(read, image, at) TEXELS_4(read, image, at), TEXELS_4(read, image, (at) + 4)
#define fetch(source, at) ((Vector)(JOIN(TEXELS_, LANES)(read_imagef, source, at)))
#else
#define Source global const Real*
#define fetch(source, at) load((source) + (at))
#endif

/// Lanes from `count` on hold anything.
INLINE Vector load_strided(global const Real* p, int stride, int count) {
  if (stride == 1) return load(p);
  if (stride == 0) return (Vector)load_one(p);
#define STRIDED(i) load_one(p + min(i, count - 1) * stride)
  return (Vector)(EACH_LANE(STRIDED));
}

/// Stores the first `count` lanes, or all.
INLINE void store(global Real* p, Vector v, int count, global int* overflow) {
#if HALF_STORAGE
  if (any((fabs(v) >= 65520.0f) & (fabs(v) < INFINITY) & first_lanes(count))) *overflow = 1;
#endif
  if (count >= LANES) {
    store_some(LANES, v, p);
    return;
  }
#define STORE_HALF_OF(whole, rest, n) \
  float##n rest = whole.lo;           \
  if (count & n) {                    \
    store_some(n, rest, p);           \
    p += n;                           \
    rest = whole.hi;                  \
  }
  const Vector JOIN(v, LANES) = v;
#if LANES > 8
  STORE_HALF_OF(v16, v8, 8)
#endif
#if LANES > 4
  STORE_HALF_OF(v8, v4, 4)
#endif
  STORE_HALF_OF(v4, v2, 2)
  if (count & 1) store_one(v2.x, p);
}

INLINE int position(const struct Index index, uint i) {
  if (index.extents[0] == 0) return index.offset + (int)i * index.strides[0];
  int at = index.offset;
#pragma unroll
  for (int mode = 0; mode < kIndexModes - 1; ++mode) {
    at += (int)(i % index.extents[mode]) * index.strides[mode];
    i /= index.extents[mode];
  }
  return at + (int)i * index.strides[kIndexModes - 1];
}

INLINE int pixel(const struct FeatureMap p, int item, int row, int column) {
  return p.offset + item * p.item_stride + row * p.row_stride + column * p.column_stride;
}

INLINE bool is_within(int i, int size) { return (uint)i < (uint)size; }

// A NaN on either side gives NaN.
#define larger(a, b) ((a) > (b) || (a) != (a) ? (a) : (b))
#define smaller(a, b) ((a) < (b) || (a) != (a) ? (a) : (b))
