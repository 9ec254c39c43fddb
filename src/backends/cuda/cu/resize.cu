// The table has the samples of each output row, then of each column.

KERNEL(kThreads)
resize(const Real* x, const Samples* table, Real* y, int* overflow, const SlidingWindow a) {
  const Place p = own_place(a.y);
  if (p.item >= a.y.items) return;
  const Samples &down = table[p.row], &across = table[a.y.height + p.column];
  Vector result = filled(0);
  ROLLED for (int i = 0; i < down.count; ++i) {
    Vector sum = filled(0);
    ROLLED for (int j = 0; j < across.count; ++j) {
      const Vector v = load_pixel(x, a.x, p, down.indices[i], across.indices[j]);
      EACH(lane, kLanes) sum[lane] += across.weights[j] * v[lane];
    }
    EACH(lane, kLanes) result[lane] += down.weights[i] * sum[lane];
  }
  store(y + position(a.y, p), result, overflow, p.count);
}
