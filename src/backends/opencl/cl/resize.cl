// A work-item computes LANES channels of one pixel. The table has the samples of each output row,
// then of each column.

kernel void resize(global const Real* x, global const struct Samples* table, global Real* y,
                   global int* overflow, const struct SlidingWindow a) {
  const int channel = get_global_id(0) * LANES, column = get_global_id(1);
  if (channel >= a.y.channels || column >= a.y.width) return;
  const int item = (uint)get_global_id(2) / a.y.height, row = get_global_id(2) - item * a.y.height;
  global const struct Samples *down = table + row, *across = table + a.y.height + column;

  Vector result = 0.0f;
  for (int i = 0; i < down->count; ++i) {
    Vector sum = 0.0f;
    for (int j = 0; j < across->count; ++j) {
      const int at = pixel(a.x, item, down->indices[i], across->indices[j]);
      sum += across->weights[j] * load(x + at + channel);
    }
    result += down->weights[i] * sum;
  }
  store(y + pixel(a.y, item, row, column) + channel, result, a.y.channels - channel, overflow);
}
