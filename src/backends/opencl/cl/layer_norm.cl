kernel void layer_norm(global const Real* x, global const Real* scale, global const Real* bias,
                       global Real* y, global int* overflow, const struct Normalization a) {
  TEAM_MEMORY(float);
  const int row = get_global_id(1);
  leave_unless(get_global_id(0) == 0 && row < a.rows);
  x += position(a.x, row), y += position(a.y, row);

  Vector sums = 0.0f, rests = 0.0f, squares = 0.0f;
  EACH_VECTOR(c, a.columns) sums += padded(load(x + c), a.columns - c, 0.0f);
  fold(sum, sums, plus);
  // The second pass also mends the rounding of the mean, which shows if the deviation is small.
  const float mean = sum / a.columns;
  EACH_VECTOR(c, a.columns) {
    const Vector centred = padded(load(x + c) - mean, a.columns - c, 0.0f);
    rests += centred;
    squares += centred * centred;
  }
  fold(rest, rests, plus);
  fold(square, squares, plus);
  const float error = rest / a.columns;
  const float factor = rsqrt(fdim(square / a.columns, error * error) + a.epsilon);
  EACH_VECTOR(c, a.columns) {
    const Vector normal = (load(x + c) - mean - error) * factor;
    store(y + c, normal * load(scale + a.scale + c) + load(bias + a.bias + c), a.columns - c,
          overflow);
  }
}
