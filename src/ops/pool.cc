#include "ops/pool.h"

#include "base/interrupt.h"
#include "ops/elements.h"

namespace edgewise::ops {
namespace {

/// The first tap of `output` that reads position `position` or a later one, or else the size.
int64_t first_tap_from(const Slide& slide, int64_t output, int64_t position) {
  const int64_t distance = std::max<int64_t>(position - slide.source(output, 0), 0);
  return std::min(ceil_div(distance, slide.dilation), slide.size);
}

/// Calls `visit` with the index of each element of x in the window of output position `at`.
template <typename Visit>
void for_each_source(const Window& window, const Shape& x, const Dims& at, const Visit& visit) {
  Dims first, counts;
  for (size_t axis = 0; axis < window.size(); ++axis) {
    first.push_back(first_tap_from(window[axis], at[axis + 2], 0));
    counts.push_back(first_tap_from(window[axis], at[axis + 2], x[axis + 2]) - first.back());
    if (counts.back() == 0) return;
  }
  Dims tap(window.size(), 0);
  do {
    int64_t index = at[0] * x[1] + at[1];
    for (size_t axis = 0; axis < window.size(); ++axis) {
      index = index * x[axis + 2] + window[axis].source(at[axis + 2], first[axis] + tap[axis]);
    }
    visit(index);
  } while (advance(tap, counts));
}

int64_t to_column_major(int64_t index, const Shape& shape) {
  int64_t pixel = 0;
  for (size_t axis = shape.size(); axis-- > 2; index /= shape[axis]) {
    pixel = pixel * shape[axis] + index % shape[axis];
  }
  return index * element_count(shape.from(2)) + pixel;
}

}  // namespace

Pool Pool::of(OpKind kind, const Window& window) {
  Pool pool{kind, {}, Geometry::of(window)};
  for (const Slide& slide : window) pool.kernel_shape.push_back(slide.size);
  return pool;
}

void Pool::fields(Fields f) {
  geometry.fields(f);
  f("kernel_shape", kernel_shape), f("ceil_mode", ceil_mode), f("count_include_pad", counts_pads);
  if (kind == Op::kArgMaxPool) f("column_major", column_major);
}

TensorTypes Pool::infer(const Signature& s) const {
  const TensorType& x = s.only_input(kernel_shape.size() + 2);
  return {{kind == Op::kArgMaxPool ? DType::kInt64 : x.dtype,
           windowed_shape(x.shape, x.shape[1], window(), ceil_mode)}};
}

void Pool::evaluate(const Evaluation& e) const {
  const TensorRef &x = e.inputs[0], &y = e.outputs[0];
  const Window slides = window();
  const bool averages = kind == Op::kAveragePool;
  Dims at(y.rank(), 0);
  for (int64_t i = 0, n = y.count(); i < n; ++i, advance(at, y.shape)) {
    stop_if_interrupted(i);
    if (kind == Op::kArgMaxPool) {
      int64_t best = -1;
      for_each_source(slides, x.shape, at, [&](int64_t index) {
        if (best < 0 || x.get(index) > x.get(best)) best = index;
      });
      y.set_int(i, column_major && best >= 0 ? to_column_major(best, x.shape) : best);
      continue;
    }
    double result = averages ? 0 : -HUGE_VAL;
    for_each_source(slides, x.shape, at, [&](int64_t index) {
      result = averages ? result + x.get(index) : larger_of(x.get(index), result);
    });
    for (size_t axis = 0; axis < slides.size() && averages; ++axis) {
      result /= static_cast<double>(counted_taps(slides[axis], at[axis + 2], x.shape[axis + 2]));
    }
    y.set(i, result);
  }
}

Regions Pool::regions(Types /*inputs*/) const {
  Region x = same_axes(2);
  for (Slide slide : window()) {
    // The last window may hang over the edge, which for the maximum is just more padding.
    if (ceil_mode && kind == Op::kMaxPool) slide.pad_after += slide.stride - 1;
    x.emplace_back(std::ssize(x), slide);
  }
  return {x};
}

int64_t Pool::counted_taps(const Slide& slide, int64_t output, int64_t input_size) const {
  const int64_t begin = counts_pads ? -slide.pad_before : Size(0);
  const int64_t end = counts_pads ? input_size + slide.pad_after : Size(input_size);
  return std::max<int64_t>(
      first_tap_from(slide, output, end) - first_tap_from(slide, output, begin), 1);
}

}  // namespace edgewise::ops
