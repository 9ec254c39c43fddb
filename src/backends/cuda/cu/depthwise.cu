// Depthwise convolutions whose rows have TAPS taps and a STRIDE, and no dilation. A thread loads
// each input of its kPixels pixels once.

KERNEL(kDepthwiseThreads, 2)
depthwise(const Real* x, const Real* w, const Real* bias, const Real* residual, Real* y,
          int* overflow, const SlidingWindow a) {
  Place p = own_place(a.y, kPixels, kDepthwiseThreads);
  if (p.item >= a.y.items) return;
  const int left = p.column * STRIDE - a.across.pad_before;
  Vector sums[kPixels] = {};
  ROLLED for (int i = 0; i < a.down.size; ++i) {
    const int row = p.row * a.down.stride - a.down.pad_before + i * a.down.dilation;
    if (!is_within(row, a.x.height)) continue;
    Vector weights[TAPS];
    EACH(j, TAPS) weights[j] = load(w + (i * TAPS + j) * a.y.channels + p.channel, p.count);
    EACH(column, (kPixels - 1) * STRIDE + TAPS) {
      const bool is_inside = is_within(left + column, a.x.width);
      const Vector v = is_inside ? load_pixel(x, a.x, p, row, left + column) : filled(0);
      EACH(own, kPixels) {
        const int j = column - own * STRIDE;
        if (is_within(j, TAPS)) EACH(lane, kLanes) sums[own][lane] += v[lane] * weights[j][lane];
      }
    }
  }
  EACH(own, kPixels) {
    if (p.column < a.y.width) finish(sums[own], p, bias, residual, y, overflow, a);
    ++p.column;
  }
}
