// Goes in front of every kernel. The host defines Real as Half or float, whichever the output is
// stored in. Arithmetic is in float32, but for the products of tensor cores. No kernel reads or
// writes outside its tensors.

using namespace edgewise::cuda;

#define EACH(i, count) UNROLL for (int i = 0; i < (count); ++i)
#define INFINITE from_bits(0x7f800000)

/// Whether the host has made sure that all vectors are whole, adjacent and aligned.
#ifndef ALIGNED
#define ALIGNED false
#endif

struct Half {
  unsigned short bits;
};

template <typename T>
constexpr bool kIsHalf = sizeof(T) == 2;
/// How many elements a chunk holds.
constexpr int kChunkLanes = kChunk / sizeof(Real);

INLINE float value_of(float x) { return x; }
INLINE float value_of(Half x) { return from_half(x.bits); }
INLINE void set(float& to, float value) { to = value; }
INLINE void set(Half& to, float value) { to.bits = to_half(value); }

INLINE int least(int a, int b) { return a < b ? a : b; }
INLINE int parts_of(int count, int size) { return (count + size - 1) / size; }
INLINE bool is_within(int i, int size) { return unsigned(i) < unsigned(size); }
INLINE bool is_aligned(const void* p) {
  return reinterpret_cast<unsigned long long>(p) % kChunk == 0;
}
INLINE int lane_index() { return unsigned(thread_index()) % kWarp; }
INLINE int warp_index() { return unsigned(thread_index()) / kWarp; }
INLINE int global_index(int threads = kThreads) { return block_index() * threads + thread_index(); }

/// Removes the lowest digit of `index`, in base `extent`, and returns it.
INLINE int take_digit(int& index, int extent) {
  const int rest = unsigned(index) / unsigned(extent), digit = index - rest * extent;
  index = rest;
  return digit;
}

INLINE int position(const Index& index, int i) {
  if (index.extents[0] == 0) return index.offset + i * index.strides[0];
  int at = index.offset;
  EACH(mode, kIndexModes - 1) at += take_digit(i, index.extents[mode]) * index.strides[mode];
  return at + i * index.strides[kIndexModes - 1];
}

INLINE int position(const Matrices& m, int item, int row, int column = 0) {
  return position(m.items, item) + position(m.rows, row) + column * m.column_stride;
}

INLINE int pixel(const FeatureMap& p, int item, int row, int column) {
  return p.offset + item * p.item_stride + row * p.row_stride + column * p.column_stride;
}

struct Vector {
  float lanes[kLanes];

  INLINE float& operator[](int i) { return lanes[i]; }
  INLINE float operator[](int i) const { return lanes[i]; }
};

INLINE Vector filled(float value) {
  Vector v;
  EACH(i, kLanes) v[i] = value;
  return v;
}

INLINE void add(Vector& sum, const Vector& v) { EACH(i, kLanes) sum[i] += v[i]; }

INLINE bool is_whole(const void* p, int count, int stride) {
  return ALIGNED || (count >= kLanes && stride == 1 && is_aligned(p));
}

/// Lanes from `count` on get `rest`.
template <typename T>
INLINE Vector load(const T* p, int count, int stride = 1, float rest = 0) {
  Vector v;
  unsigned words[4];
  if (!is_whole(p, count, stride)) {
    EACH(i, kLanes) v[i] = i < count ? value_of(p[i * stride]) : rest;
  } else if constexpr (kIsHalf<T>) {
    load_chunk(words, p);
    EACH(i, kLanes) v[i] = from_half(words[i / 2] >> i % 2 * 16);
  } else {
    EACH(part, 2) {
      load_chunk(words, p + 4 * part);
      EACH(i, 4) v[4 * part + i] = from_bits(words[i]);
    }
  }
  return v;
}

/// Stores the first `count` lanes, or all. It sets `overflow` if one is too large for its type.
template <typename T>
INLINE void store(T* p, const Vector& v, int* overflow, int count, int stride = 1) {
  if constexpr (kIsHalf<T>) {
    bool is_lost = false;
    EACH(i, kLanes) is_lost |= i < count && fabsf(v[i]) >= 65520.0F && fabsf(v[i]) < INFINITE;
    if (is_lost) *overflow = 1;
  }
  unsigned words[4];
  if (!is_whole(p, count, stride)) {
    EACH(i, kLanes) {
      if (i < count) set(p[i * stride], v[i]);
    }
  } else if constexpr (kIsHalf<T>) {
    EACH(i, 4) words[i] = to_half(v[2 * i]) | unsigned{to_half(v[2 * i + 1])} << 16;
    store_chunk(p, words);
  } else {
    EACH(part, 2) {
      EACH(i, 4) words[i] = to_bits(v[4 * part + i]);
      store_chunk(p + 4 * part, words);
    }
  }
}

/// Combines the values of the lanes whose numbers differ only in the bits from `first` up to `end`.
template <float Combine(float, float)>
INLINE float fold_lanes(float value, int first = 1, int end = kWarp) {
  UNROLL for (int bit = first; bit < end; bit *= 2) value = Combine(value, shuffle_xor(value, bit));
  return value;
}
