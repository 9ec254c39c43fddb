// The end of a GEMM. `bias` may be null.

INLINE void finish(Vector sum, int item, int row, int column, const Real* bias,
                   const Real* residual, Real* y, int* overflow, const Gemm& a) {
  const int count = a.columns - column;
  if (bias != nullptr) add(sum, load(bias + a.epilogue.bias + item * a.columns + column, count));
  if (a.epilogue.has_residual) {
    const int at = position(a.residual, item, row, column);
    add(sum, load(residual + at, count, a.residual.column_stride));
  }
  activate(sum, a.epilogue);
  store(y + position(a.y, item, row, column), sum, overflow, count, a.y.column_stride);
}

/// Where the sums of one part of the depth wait for the others.
INLINE int partial_position(int part, int item, int row, int column, const Gemm& a) {
  return ((part * a.items + item) * a.rows + row) * parts_of(a.columns, kLanes) * kLanes + column;
}
