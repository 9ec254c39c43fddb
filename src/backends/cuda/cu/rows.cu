// For kernels in which a warp has one row of a matrix.

INLINE int own_row() { return block_index() * (kThreads / kWarp) + warp_index(); }

#define EACH_VECTOR(c, columns) \
  for (int c = lane_index() * kLanes; c < (columns); c += kWarp * kLanes)

/// Combines `term` of each of the `columns` elements at `row`. All lanes get the result.
template <float Combine(float, float), typename Term>
INLINE float fold_row(const Real* row, int columns, float neutral, const Term& term) {
  Vector partial = filled(neutral);
  EACH_VECTOR(c, columns) {
    const Vector v = load(row + c, columns - c);
    EACH(i, kLanes) partial[i] = Combine(partial[i], c + i < columns ? term(v[i]) : neutral);
  }
  UNROLL for (int i = 1; i < kLanes; ++i) partial[0] = Combine(partial[0], partial[i]);
  return fold_lanes<Combine>(partial[0]);
}
