// Ends a GEMM whose depth is in parts. They are added in order, so each run gives the same bits.

KERNEL(kThreads)
sum_parts(const Real* bias, const Real* residual, const float* partials, Real* y, int* overflow,
          const Gemm a) {
  int item = global_index();
  const int column = take_digit(item, parts_of(a.columns, kLanes)) * kLanes;
  const int row = take_digit(item, a.rows);
  if (item >= a.items) return;
  Vector sum = filled(0);
  for (int part = 0; part < a.parts; ++part) {
    add(sum, load(partials + partial_position(part, item, row, column, a), kLanes));
  }
  finish(sum, item, row, column, bias, residual, y, overflow, a);
}
