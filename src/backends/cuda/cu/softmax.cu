// Softmax or, with LOGARITHM, LogSoftmax.

KERNEL(kThreads) softmax(const Real* x, Real* y, int* overflow, const Normalization a) {
  if (own_row() >= a.rows) return;
  x += position(a.x, own_row()), y += position(a.y, own_row());
  const float peak = fold_row<Max>(x, a.columns, -INFINITE, [](float v) { return v; });
  const float total = fold_row<Add>(x, a.columns, 0, [&](float v) { return expf(v - peak); });
  const float scale = LOGARITHM ? logf(total) : 1 / total;
  EACH_VECTOR(c, a.columns) {
    Vector v = load(x + c, a.columns - c);
    EACH(i, kLanes) v[i] = LOGARITHM ? v[i] - peak - scale : expf(v[i] - peak) * scale;
    store(y + c, v, overflow, a.columns - c);
  }
}
