// Softmax or, with LOGARITHM, LogSoftmax. It also takes attention's mask. `y` may be `x`.

INLINE Vector mask_at(global const Real* mask, int c, const struct Normalization a) {
  return load_strided(mask + c * a.mask_stride, a.mask_stride, a.columns - c);
}

INLINE Vector scores(global const Real* x, global const Real* mask, int c,
                     const struct Normalization a) {
  Vector v = load(x + c);
  if (a.has_mask) {
    const Vector added = mask_at(mask, c, a);
    v += added;
    if (a.has_fill) v = added <= a.cutoff ? fmax(added, a.fill) : v;
  }
  return padded(v, a.columns - c, -INFINITY);
}

kernel void softmax(global const Real* x, global const Real* mask, global Real* y,
                    global int* overflow, const struct Normalization a) {
  TEAM_MEMORY(float);
  const int row = get_global_id(1);
  leave_unless(get_global_id(0) == 0 && row < a.rows);
  x += position(a.x, row), y += position(a.y, row), mask += position(a.mask, row);

  Vector peaks = -INFINITY, sums = 0.0f;
  EACH_VECTOR(c, a.columns) peaks = fmax(peaks, scores(x, mask, c, a));
  fold(peak, peaks, fmax);
  EACH_VECTOR(c, a.columns) sums += exp(scores(x, mask, c, a) - peak);
  fold(total, sums, plus);
  bool zeroed = a.zero_nan && isnan(total);
  if (a.zero_blind) {
    Vector seen = 0.0f;
    if (isnan(total)) {
      EACH_VECTOR(c, a.columns) {
        seen = padded(mask_at(mask, c, a), a.columns - c, -INFINITY) == -INFINITY ? seen : 1.0f;
      }
    }
    fold(sees, seen, fmax);
    zeroed = zeroed || (isnan(total) && sees == 0.0f);
  }
  EACH_VECTOR(c, a.columns) {
    const Vector shifted = scores(x, mask, c, a) - peak;
#if LOGARITHM
    const Vector result = shifted - log(total);
#else
    const Vector result = zeroed ? (Vector)0.0f : exp(shifted) * (1.0f / total);
#endif
    store(y + c, result, a.columns - c, overflow);
  }
}
