// Depthwise convolution. A work-item computes LANES channels of PIXELS neighbours in a row, and
// loads each input once for all of them. TAPS and STRIDE are those of the window along a row.

#define SPAN ((PIXELS - 1) * STRIDE + TAPS)
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < count; ++i)

kernel void depthwise(Source x, global const Real* w, global const Real* bias,
                      global const Real* residual, global Real* y, global int* overflow,
                      const struct SlidingWindow a) {
  const int channel = get_global_id(0) * LANES, first = get_global_id(1) * PIXELS;
  if (channel >= a.y.channels || first >= a.y.width) return;
  const int item = (uint)get_global_id(2) / a.y.height, row = get_global_id(2) - item * a.y.height;
  const int left = first * STRIDE - a.across.pad_before;

  Vector sums[PIXELS];
  const Vector offsets = load(bias + a.epilogue.bias + channel);
  EACH(p, PIXELS) sums[p] = offsets;
  for (int i = 0; i < a.down.size; ++i) {
    const int in_y = row * a.down.stride - a.down.pad_before + i * a.down.dilation;
    if (!is_within(in_y, a.x.height)) continue;
    Vector weights[TAPS];
    EACH(j, TAPS) weights[j] = load(w + (i * TAPS + j) * a.y.channels + channel);
    const int start = pixel(a.x, item, in_y, 0) + channel;
    EACH(s, SPAN) {
      if (is_within(left + s, a.x.width)) {
        const Vector v = fetch(x, start + (left + s) * a.x.column_stride);
        EACH(p, PIXELS) {
          const int j = s - p * STRIDE;
          if (j >= 0 && j < TAPS) sums[p] += v * weights[j];
        }
      }
    }
  }

  EACH(p, PIXELS) {
    if (first + p < a.y.width) {
      if (a.epilogue.has_residual) {
        sums[p] += load(residual + pixel(a.residual, item, row, first + p) + channel);
      }
      store(y + pixel(a.y, item, row, first + p) + channel, activate(sums[p], a.epilogue),
            a.y.channels - channel, overflow);
    }
  }
}
