#include "ops/pool.h"

#include <cmath>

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

template <bool Average>
void evaluate_pool(const Evaluation& e) {
  const TensorRef &x = e.inputs[0], &y = e.outputs[0];
  const Pool pool(e.attributes);
  const Shape kernel = e.attributes.dims("kernel_shape");
  Dims at(y.rank(), 0);
  Dims tap(kernel.size(), 0);
  for (int64_t i = 0, n = y.count(); i < n; ++i, advance(at, y.shape)) {
    double result = Average ? 0 : -HUGE_VAL;
    do {
      int64_t index = at[0] * x.shape[1] + at[1];
      bool inside = true;
      for (size_t axis = 0; axis < kernel.size() && inside; ++axis) {
        const int64_t source = pool.window[axis].source(at[axis + 2], tap[axis]);
        inside = source >= 0 && source < x.shape[axis + 2];
        index = index * x.shape[axis + 2] + source;
      }
      if (!inside) continue;
      const double value = x.get(index);
      result = Average ? result + value : value > result || std::isnan(value) ? value : result;
    } while (advance(tap, kernel));
    for (size_t axis = 0; axis < kernel.size() && Average; ++axis) {
      result /= static_cast<double>(pool.counted_taps(axis, at[axis + 2], x.shape[axis + 2]));
    }
    y.set(i, result);
  }
}

}  // namespace

int64_t Pool::counted_taps(size_t axis, int64_t output, int64_t input_size) const {
  const Slide& slide = window[axis];
  const int64_t begin = counts_pads ? -slide.pad_before : 0;
  const int64_t end = counts_pads ? input_size + slide.pad_after : input_size;
  int64_t count = 0;
  for (int64_t tap = 0; tap < slide.size; ++tap) {
    const int64_t source = slide.source(output, tap);
    if (source >= begin && source < end) ++count;
  }
  return std::max<int64_t>(count, 1);
}

std::span<const Op> pool_ops() {
  static const Op table[] = {
      {"AveragePool", AxisRule::kOther, infer_pool, evaluate_pool<true>},
      {"MaxPool", AxisRule::kOther, infer_pool, evaluate_pool<false>},
  };
  return table;
}

}  // namespace edgewise
