// Pools, and depthwise convolutions with any window. A work-item computes LANES channels of one
// pixel. The host defines MAXIMUM, AVERAGE or WEIGHTED.

/// See Pool::counted_taps.
INLINE int counted_taps(const struct Axis axis, int start, int size, int counts_pads) {
  const int begin = counts_pads ? -axis.pad_before : 0;
  const int end = counts_pads ? size + axis.pad_after : size;
  int count = 0;
  for (int tap = 0; tap < axis.size; ++tap) {
    count += is_within(start + tap * axis.dilation - begin, end - begin);
  }
  return max(count, 1);
}

kernel void window(global const Real* x, global const Real* w, global const Real* bias,
                  global const Real* residual, global Real* y, global int* overflow,
                  const struct SlidingWindow a) {
  const int channel = get_global_id(0) * LANES, column = get_global_id(1);
  if (channel >= a.y.channels || column >= a.y.width) return;
  const int item = (uint)get_global_id(2) / a.y.height, row = get_global_id(2) - item * a.y.height;
  const int top = row * a.down.stride - a.down.pad_before;
  const int left = column * a.across.stride - a.across.pad_before;

#ifdef MAXIMUM
  Vector result = -INFINITY;
#else
  Vector result = 0.0f;
#endif
  for (int i = 0; i < a.down.size; ++i) {
    const int in_y = top + i * a.down.dilation;
    if (!is_within(in_y, a.x.height)) continue;
    for (int j = 0; j < a.across.size; ++j) {
      const int in_x = left + j * a.across.dilation;
      if (!is_within(in_x, a.x.width)) continue;
      const Vector v = load(x + pixel(a.x, item, in_y, in_x) + channel);
#if defined(MAXIMUM)
      result = larger(v, result);
#elif defined(AVERAGE)
      result += v;
#else
      result += v * load(w + (i * a.across.size + j) * a.y.channels + channel);
#endif
    }
  }

#if defined(AVERAGE)
  result /= (float)counted_taps(a.down, top, a.x.height, a.counts_pads) *
            (float)counted_taps(a.across, left, a.x.width, a.counts_pads);
#elif defined(WEIGHTED)
  result += load(bias + a.epilogue.bias + channel);
  if (a.epilogue.has_residual) {
    result += load(residual + pixel(a.residual, item, row, column) + channel);
  }
  result = activate(result, a.epilogue);
#endif
  store(y + pixel(a.y, item, row, column) + channel, result, a.y.channels - channel, overflow);
}
