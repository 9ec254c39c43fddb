// LayerNorm or, unless it CENTRES, RmsNorm.

KERNEL(kThreads)
layer_norm(const Real* x, const Real* scale, const Real* bias, Real* y, int* overflow,
           const Normalization a) {
  if (own_row() >= a.rows) return;
  x += position(a.x, own_row()), y += position(a.y, own_row());
  // The mean is found twice, so that a large offset costs the deviations none of their digits.
  float rough = 0, rest = 0;
  if (CENTRES) {
    rough = fold_row<Add>(x, a.columns, 0, [](float v) { return v; }) / a.columns;
    rest = fold_row<Add>(x, a.columns, 0, [&](float v) { return v - rough; }) / a.columns;
  }
  const auto deviation = [&](float v) { return v - rough - rest; };
  const auto square = [&](float v) { return deviation(v) * deviation(v); };
  const float gain = 1 / sqrtf(fold_row<Add>(x, a.columns, 0, square) / a.columns + a.epsilon);
  EACH_VECTOR(c, a.columns) {
    const int count = a.columns - c;
    const Vector factors = load(scale + a.scale + c, count), terms = load(bias + a.bias + c, count);
    Vector v = load(x + c, count);
    EACH(i, kLanes) v[i] = deviation(v[i]) * gain * factors[i] + terms[i];
    store(y + c, v, overflow, count);
  }
}
