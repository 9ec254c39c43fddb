// Folds rows with COMBINE, from NEUTRAL on. With ACROSS, a vector holds one element each of LANES
// adjacent rows, as in a pool over an image with its channels last.

#define times(a, b) ((a) * (b))

INLINE float combine_ones(float a, float b) { return COMBINE(a, b); }
INLINE Vector combine_vectors(Vector a, Vector b) { return COMBINE(a, b); }

/// Folds a row's vectors at i, i + hop and so on, in blocks, so that a long sum keeps its digits.
INLINE Vector fold_vectors(global const Real* x, int i, int hop, const struct Fold a) {
  Vector results = NEUTRAL;
  while (i < a.length) {
    Vector block = NEUTRAL;
    for (const int end = min(i + 128 * hop, a.length); i < end; i += hop) {
      block = combine_vectors(block, ACROSS ? load(x + position(a.along, i))
                                            : padded(load(x + i), a.length - i, NEUTRAL));
    }
    results = combine_vectors(results, block);
  }
  return results;
}

kernel void reduce(global const Real* x, global Real* y, global int* overflow,
                   const struct Fold a) {
  const int first = get_global_id(1) * LANES, row = get_global_id(ACROSS ? 2 : 1);
#if ACROSS
  TEAM_MEMORY(Vector);
  leave_unless(get_global_id(0) == 0 && first < a.width);
  Vector results = fold_vectors(x + position(a.x, row) + first, MEMBER, MEMBERS, a);
  share(results, combine_vectors);
  y += position(a.y, row) + first;
  if (MEMBER == 0) store(y, results / a.divisor, a.width - first, overflow);
#else
  TEAM_MEMORY(float);
  leave_unless(get_global_id(0) == 0 && row < a.rows);
  const Vector results = fold_vectors(x + position(a.x, row), MEMBER * LANES, MEMBERS * LANES, a);
  fold(result, results, combine_ones);
  if (MEMBER == 0) store(y + position(a.y, row), (Vector)(result / a.divisor), 1, overflow);
#endif
}
