// Pools, and depthwise convolutions with any window. The host defines MAXIMUM, AVERAGE, or else an
// ACTIVATION.

/// See Pool::counted_taps.
INLINE float counted_taps(const Axis& axis, int start, int size, bool counts_pads) {
  const int begin = counts_pads ? -axis.pad_before : 0;
  const int end = counts_pads ? size + axis.pad_after : size;
  int count = 0;
  ROLLED for (int tap = 0; tap < axis.size; ++tap) {
    count += is_within(start + tap * axis.dilation - begin, end - begin);
  }
  return count > 0 ? count : 1;
}

KERNEL(kThreads)
window(const Real* x, const Real* w, const Real* bias, const Real* residual, Real* y, int* overflow,
       const SlidingWindow a) {
  const Place p = own_place(a.y);
  if (p.item >= a.y.items) return;
  const int top = p.row * a.down.stride - a.down.pad_before;
  const int left = p.column * a.across.stride - a.across.pad_before;
#ifdef MAXIMUM
  Vector result = filled(-INFINITE);
#else
  Vector result = filled(0);
#endif
  ROLLED for (int i = 0; i < a.down.size; ++i) {
    const int row = top + i * a.down.dilation;
    if (!is_within(row, a.x.height)) continue;
    for (int j = 0; j < a.across.size; ++j) {
      const int column = left + j * a.across.dilation;
      if (!is_within(column, a.x.width)) continue;
      const Vector v = load_pixel(x, a.x, p, row, column);
#if defined(MAXIMUM)
      EACH(lane, kLanes) result[lane] = Max(v[lane], result[lane]);
#elif defined(AVERAGE)
      add(result, v);
#else
      const Vector weight = load(w + (i * a.across.size + j) * a.y.channels + p.channel, p.count);
      EACH(lane, kLanes) result[lane] += v[lane] * weight[lane];
#endif
    }
  }
#ifdef AVERAGE
  const float taps = counted_taps(a.down, top, a.x.height, a.counts_pads) *
                     counted_taps(a.across, left, a.x.width, a.counts_pads);
  EACH(lane, kLanes) result[lane] /= taps;
#endif
#ifdef ACTIVATION
  finish(result, p, bias, residual, y, overflow, a);
#else
  store(y + position(a.y, p), result, overflow, p.count);
#endif
}
