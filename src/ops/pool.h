#pragma once

#include "ops/window.h"

namespace edgewise {

/// The attributes of MaxPool and AveragePool, which are ONNX's.
struct Pool {
  explicit Pool(const Attributes& attributes)
      : window(read_window(attributes, attributes.ints("kernel_shape"))),
        ceil_mode(attributes.integer("ceil_mode", 0) != 0),
        counts_pads(attributes.integer("count_include_pad", 0) != 0) {}

  /// How many taps along `axis` an average divides by. What ceil_mode adds never counts.
  int64_t counted_taps(size_t axis, int64_t output, int64_t input_size) const;

  Window window;
  bool ceil_mode;
  bool counts_pads;
};

}  // namespace edgewise
