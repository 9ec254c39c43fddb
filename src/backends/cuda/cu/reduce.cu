// The host defines COMBINE and its NEUTRAL value. If the elements of a result are adjacent, a warp
// folds them. Otherwise vectors go ACROSS adjacent results, as in a global pool, and all threads of
// a block share out their elements.

KERNEL(kThreads) reduce(const Real* x, Real* y, int* overflow, const Fold a) {
#if ACROSS
  int row = block_index();
  const int first = take_digit(row, parts_of(a.width, kVectorsAcross * kLanes)) * kVectorsAcross;
  const int own = thread_index() % kVectorsAcross, column = (first + own) * kLanes;
  const int count = a.width - column;
  x += position(a.x, row) + column;
  Vector result = filled(NEUTRAL);
  for (int i = thread_index() / kVectorsAcross; i < a.length; i += kThreads / kVectorsAcross) {
    const Vector v = load(x + position(a.along, i), count);
    EACH(lane, kLanes) result[lane] = COMBINE(result[lane], v[lane]);
  }
  EACH(lane, kLanes) result[lane] = fold_lanes<COMBINE>(result[lane], kVectorsAcross);

  Vector* const of_warps = static_cast<Vector*>(shared_memory());
  if (lane_index() == own) of_warps[warp_index() * kVectorsAcross + own] = result;
  sync_block();
  if (thread_index() != own) return;
  for (int warp = 1; warp < kThreads / kWarp; ++warp) {
    const Vector v = of_warps[warp * kVectorsAcross + own];
    EACH(lane, kLanes) result[lane] = COMBINE(result[lane], v[lane]);
  }
  EACH(lane, kLanes) result[lane] /= a.divisor;
  store(y + position(a.y, row) + column, result, overflow, count);
#else
  if (own_row() >= a.rows) return;
  x += position(a.x, own_row());
  const float result = fold_row<COMBINE>(x, a.length, NEUTRAL, [](float v) { return v; });
  if (lane_index() != 0) return;
  store(y + position(a.y, own_row()), filled(result / a.divisor), overflow, 1);
#endif
}
