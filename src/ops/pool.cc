#include "ops/pool.h"

#include <cmath>

#include "base/interrupt.h"
#include "ops/op.h"

namespace edgewise {
namespace {

std::vector<TensorType> infer_pool(const Signature& s) {
  s.expect_inputs(1);
  const Pool pool(s.attributes);
  const TensorType& x = s.inputs[0];
  s.expect_rank(0, pool.window.size() + 2);
  return {{x.dtype, windowed_shape(x.shape, x.shape[1], pool.window, pool.ceil_mode)}};
}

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

template <bool Average>
void evaluate_pool(const Evaluation& e) {
  const TensorRef &x = e.inputs[0], &y = e.outputs[0];
  const Pool pool(e.attributes);
  Dims at(y.rank(), 0);
  for (int64_t i = 0, n = y.count(); i < n; ++i, advance(at, y.shape)) {
    stop_if_interrupted(i);
    double result = Average ? 0 : -HUGE_VAL;
    for_each_source(pool.window, x.shape, at, [&](int64_t index) {
      const double value = x.get(index);
      result = Average ? result + value : value > result || std::isnan(value) ? value : result;
    });
    for (size_t axis = 0; axis < pool.window.size() && Average; ++axis) {
      result /= static_cast<double>(pool.counted_taps(axis, at[axis + 2], x.shape[axis + 2]));
    }
    y.set(i, result);
  }
}

/// ArgMaxPool gives the index in x of each window's first maximum, or -1 if it is all padding.
/// With "column_major", the spatial axes count in reverse order.
std::vector<TensorType> infer_arg_pool(const Signature& s) {
  return {{DType::kInt64, infer_pool(s)[0].shape}};
}

int64_t to_column_major(int64_t index, const Shape& shape) {
  int64_t pixel = 0;
  for (size_t axis = shape.size(); axis-- > 2; index /= shape[axis]) {
    pixel = pixel * shape[axis] + index % shape[axis];
  }
  return index * element_count(shape.from(2)) + pixel;
}

void evaluate_arg_pool(const Evaluation& e) {
  const TensorRef &x = e.inputs[0], &y = e.outputs[0];
  const Pool pool(e.attributes);
  const bool column_major = e.attributes.integer("column_major", 0) != 0;
  Dims at(y.rank(), 0);
  for (int64_t i = 0, n = y.count(); i < n; ++i, advance(at, y.shape)) {
    stop_if_interrupted(i);
    int64_t best = -1;
    for_each_source(pool.window, x.shape, at, [&](int64_t index) {
      if (best < 0 || x.get(index) > x.get(best)) best = index;
    });
    y.set_int(i, column_major && best >= 0 ? to_column_major(best, x.shape) : best);
  }
}

}  // namespace

int64_t Pool::counted_taps(size_t axis, int64_t output, int64_t input_size) const {
  const Slide& slide = window[axis];
  const int64_t begin = counts_pads ? -slide.pad_before : 0;
  const int64_t end = counts_pads ? input_size + slide.pad_after : input_size;
  return std::max<int64_t>(
      first_tap_from(slide, output, end) - first_tap_from(slide, output, begin), 1);
}

std::span<const Op> pool_ops() {
  static const Op table[] = {
      {"ArgMaxPool", AxisRule::kOther, infer_arg_pool, evaluate_arg_pool},
      {"AveragePool", AxisRule::kOther, infer_pool, evaluate_pool<true>},
      {"MaxPool", AxisRule::kOther, infer_pool, evaluate_pool<false>},
  };
  return table;
}

}  // namespace edgewise
