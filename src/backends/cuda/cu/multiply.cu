// A warp's product of two matrices in shared memory, and the way there.

/// The distance between rows of `count` elements. A spare chunk puts any 8 rows in other banks.
#define PITCH(count) ((count) + kChunkLanes)

/// Fills a chunk of shared memory with the `count` elements from `at` on, then with zeros. Neither
/// `count` nor `at` need be in range if there are none.
template <bool Whole>
INLINE void stage(Real* to, const Real* buffer, int at, int count, int stride) {
  if constexpr (Whole) {
    const bool any = count > 0;
    copy_async(to, buffer + (any ? at : 0), any ? least(count, kChunkLanes) * sizeof(Real) : 0);
  } else {
    Real values[kChunkLanes];
    EACH(i, kChunkLanes) values[i] = i < count ? buffer[at + i * stride] : Real{};
    EACH(i, kChunkLanes) to[i] = values[i];
  }
}

// These add a[16 M, Depth] * b[8 N, Depth]^T to `sums`, whose elements lie as those of mma(). If
// Transposed, b is [Depth, 8 N].

template <int Depth, bool Transposed, int M, int N>
INLINE void multiply(float (&sums)[M][N][4], const Half* a, int a_pitch, const Half* b,
                     int b_pitch) {
  const int lane = lane_index();
  a += lane % 16 * a_pitch + lane / 16 * 8;
  b += Transposed ? lane % 16 * b_pitch + lane / 16 * 8
                  : (lane / 16 * 8 + lane % 8) * b_pitch + lane / 8 % 2 * 8;
  UNROLL for (int k = 0; k < Depth; k += 16) {
    unsigned left[M][4], right[4];
    EACH(i, M) load_matrices<false>(left[i], a + 16 * i * a_pitch + k);
    UNROLL for (int j = 0; j < N; j += 2) {
      const int at = Transposed ? k * b_pitch + 8 * j : 8 * j * b_pitch + k;
      load_matrices<Transposed>(right, b + at);
      EACH(i, M) {
        mma(sums[i][j], left[i], right[0], right[1]);
        mma(sums[i][j + 1], left[i], right[2], right[3]);
      }
    }
  }
}

/// Tensor cores would round float32 to 11 bits, so this does without them.
template <int Depth, bool Transposed, int M, int N>
INLINE void multiply(float (&sums)[M][N][4], const float* a, int a_pitch, const float* b,
                     int b_pitch) {
  const int column_stride = Transposed ? 1 : b_pitch, depth_stride = Transposed ? b_pitch : 1;
  a += lane_index() / 4 * a_pitch;
  b += lane_index() % 4 * 2 * column_stride;
  ROLLED for (int k = 0; k < Depth; ++k) {
    EACH(i, M) EACH(j, N) EACH(e, 4) {
      sums[i][j][e] += a[(16 * i + e / 2 * 8) * a_pitch + k] *
                       b[(8 * j + e % 2) * column_stride + k * depth_stride];
    }
  }
}
