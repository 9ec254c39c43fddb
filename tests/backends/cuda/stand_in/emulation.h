// What cu/hardware.cu gives a kernel, for the host's compiler. It includes nothing, so that a
// kernel compiles in a fraction of a second.
#pragma once

namespace stand_in {

/// What a compiled kernel exports.
struct Signature {
  int most_threads;
  /// The size of each argument, and then 0.
  const unsigned long* sizes;
  void (*call)(void** arguments);
};

template <typename... Arguments>
struct Call {
  static constexpr unsigned long kSizes[] = {sizeof(Arguments)..., 0};

  Call(void (*kernel)(Arguments...), Arguments... arguments) { kernel(arguments...); }

  template <void (*Kernel)(Arguments...)>
  static void unpack(void** arguments) {
    Call{Kernel, *static_cast<Arguments*>(*arguments++)...};  // Braces evaluate in order.
  }
};

template <auto Kernel, typename... Arguments>
constexpr Signature signature_of(void (*)(Arguments...), int most_threads) {
  return {most_threads, Call<Arguments...>::kSizes, Call<Arguments...>::template unpack<Kernel>};
}

int thread_index();
int block_index();
void sync_block();
float shuffle_xor(float value, int bits);
void* shared_memory();
float from_half(unsigned short bits);
unsigned short to_half(float value);
void load_chunk(unsigned (&words)[4], const void* from);
void store_chunk(void* to, const unsigned (&words)[4]);
void copy_async(void* to, const void* from, int bytes);
void commit_copies();
void finish_copies(int pending);
void gather_matrices(unsigned (&pairs)[4], const void* row, bool transposed);
void mma(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1);

inline unsigned to_bits(float value) { return __builtin_bit_cast(unsigned, value); }
inline float from_bits(unsigned bits) { return __builtin_bit_cast(float, bits); }

template <int Pending>
void wait_for_copies() {
  finish_copies(Pending);
}

template <bool Transposed>
void load_matrices(unsigned (&pairs)[4], const void* row) {
  gather_matrices(pairs, row, Transposed);
}

}  // namespace stand_in

#ifdef EMULATED_KERNEL
using namespace stand_in;

#define INLINE inline
#define KERNEL(threads, ...)            \
  constexpr int kMostThreads = threads; \
  static void
#define UNROLL
#define ROLLED

extern "C" {
float acosf(float), acoshf(float), asinf(float), asinhf(float), atanf(float), atanhf(float);
float ceilf(float), cosf(float), coshf(float), erff(float), expf(float), expm1f(float);
float fabsf(float), floorf(float), logf(float), log1pf(float), rintf(float), sinf(float);
float sinhf(float), sqrtf(float), tanf(float), tanhf(float);
float fmaxf(float, float), powf(float, float);
}
#endif
