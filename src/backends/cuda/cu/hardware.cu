// All that kernels need of a GPU. The tests' emulation has its own versions of these.
#ifdef __CUDACC_RTC__

#define INLINE __device__ __forceinline__
/// Takes the threads of a block, and perhaps how many blocks a processor must have room for.
#define KERNEL(...) extern "C" __global__ __launch_bounds__(__VA_ARGS__) void
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

INLINE int thread_index() { return threadIdx.x; }
INLINE int block_index() { return blockIdx.x; }
INLINE void sync_block() { __syncthreads(); }
/// The value of the lane whose number differs by `bits`.
INLINE float shuffle_xor(float value, int bits) { return __shfl_xor_sync(~0U, value, bits); }

INLINE void* shared_memory() {
  extern __shared__ __align__(128) char bytes[];
  return bytes;
}

INLINE unsigned to_bits(float value) { return __float_as_uint(value); }
INLINE float from_bits(unsigned bits) { return __uint_as_float(bits); }

INLINE float from_half(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

INLINE unsigned short to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// These move 16 bytes, between addresses that are multiples of that.

INLINE void load_chunk(unsigned (&words)[4], const void* from) {
  const uint4 chunk = *static_cast<const uint4*>(from);
  words[0] = chunk.x, words[1] = chunk.y, words[2] = chunk.z, words[3] = chunk.w;
}

INLINE void store_chunk(void* to, const unsigned (&words)[4]) {
  *static_cast<uint4*>(to) = make_uint4(words[0], words[1], words[2], words[3]);
}

INLINE unsigned shared_address(const void* p) {
  return static_cast<unsigned>(__cvta_generic_to_shared(p));
}

/// Starts to copy `bytes` from global to shared memory. Zeros follow them.
INLINE void copy_async(void* to, const void* from, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(shared_address(to)), "l"(__cvta_generic_to_global(from)), "r"(bytes)
               : "memory");
}

/// Closes a group of this thread's copies.
INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for all but this thread's `Pending` latest groups.
template <int Pending>
INLINE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" : : "n"(Pending) : "memory");
}

// A whole warp calls these. Below, g is lane / 4 and t is lane % 4.

/// Lanes 8i to 8i + 7 give the rows of the 8x8 matrix i, in shared memory. Each lane gets elements
/// 2t and 2t + 1 of row g of each, or of column g.
template <bool Transposed>
INLINE void load_matrices(unsigned (&pairs)[4], const void* row) {
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(shared_address(row))
                 : "memory");
  }
}

/// c[16, 8] += a[16, 16] * b[16, 8]. A lane's pairs start at these places:
///   a  (g, 2t), (g + 8, 2t), (g, 2t + 8), (g + 8, 2t + 8), along rows
///   b  (2t, g), (2t + 8, g), down columns
///   c  (g, 2t), (g + 8, 2t), along rows
INLINE void mma(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

#endif
