// For kernels that work on each channel of an image by itself.

/// A thread computes kLanes channels of one or a few pixels in a row.
struct Place {
  int item, row, column, channel;
  /// The channels from there on.
  int count;
};

/// Its item is past the last if the thread has nothing to do.
INLINE Place own_place(const FeatureMap& y, int pixels = 1, int threads = kThreads) {
  int item = global_index(threads);
  const int channel = take_digit(item, parts_of(y.channels, kLanes)) * kLanes;
  const int column = take_digit(item, parts_of(y.width, pixels)) * pixels;
  const int row = take_digit(item, y.height);
  return {item, row, column, channel, y.channels - channel};
}

INLINE int position(const FeatureMap& map, const Place& p) {
  return pixel(map, p.item, p.row, p.column) + p.channel;
}

INLINE Vector load_pixel(const Real* x, const FeatureMap& map, const Place& p, int row,
                         int column) {
  return load(x + pixel(map, p.item, row, column) + p.channel, p.count);
}

#ifdef ACTIVATION
/// The end of a depthwise convolution.
INLINE void finish(Vector sum, const Place& p, const Real* bias, const Real* residual, Real* y,
                   int* overflow, const SlidingWindow& a) {
  add(sum, load(bias + a.epilogue.bias + p.channel, p.count));
  if (a.epilogue.has_residual) add(sum, load(residual + position(a.residual, p), p.count));
  activate(sum, a.epilogue);
  store(y + position(a.y, p), sum, overflow, p.count);
}
#endif
