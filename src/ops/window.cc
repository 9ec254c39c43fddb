#include "ops/window.h"

namespace edgewise {

Size Slide::output_size(Size input_size, bool ceil_mode) const {
  require(pad_before >= 0 && pad_after >= 0, "pads must not be negative");
  const Size padded = input_size + pad_before + pad_after;
  const Size room = padded - reach() + (ceil_mode ? stride - 1 : 0);
  require(room >= 0, "a window of {} does not fit an input of {}; use a larger input", reach(),
          padded);
  const Size count = room / stride + 1;
  if (!ceil_mode) return count;
  // The last window is left out if it starts past the input.
  return count - clamp((count - 1) * stride - pad_before - input_size + 1, 0, 1);
}

Size Slide::transposed_output_size(Size input_size) const {
  const Size count = (input_size - 1) * stride + reach() - pad_before - pad_after;
  require(count > 0, "the pads leave no output");
  return count;
}

Window Geometry::window(const Dims& kernel_shape) const {
  constexpr int64_t kLimit = 1 << 24;
  const size_t rank = kernel_shape.size();
  const auto read = [&]<typename T>(std::string_view name, const std::vector<T>& values,
                                    size_t per_axis, size_t i, std::type_identity_t<T> fallback,
                                    int64_t least) {
    if (values.empty()) return fallback;
    require(values.size() == per_axis * rank, "'{}' has {} values, but needs {}", name,
            values.size(), per_axis * rank);
    require(values[i] >= least && values[i] <= kLimit, "'{}' holds {}, which is out of range", name,
            values[i]);
    return values[i];
  };
  Window window;
  for (size_t i = 0; i < rank; ++i) {
    require(kernel_shape[i] >= 1 && kernel_shape[i] <= kLimit, "kernel size {} is out of range",
            kernel_shape[i]);
    window.push_back({kernel_shape[i], read("strides", strides, 1, i, 1, 1),
                      read("dilations", dilations, 1, i, 1, 1),
                      read("pads", pads, 2, i, 0, -kLimit),
                      read("pads", pads, 2, rank + i, 0, -kLimit)});
  }
  return window;
}

Geometry Geometry::of(const Window& window) {
  Geometry geometry;
  for (const Slide& slide : window) {
    geometry.strides.push_back(slide.stride);
    geometry.dilations.push_back(slide.dilation);
    geometry.pads.push_back(slide.pad_before);
  }
  for (const Slide& slide : window) geometry.pads.push_back(slide.pad_after);
  return geometry;
}

void Geometry::fields(Fields f) {
  f.optional("strides", strides);
  f.optional("dilations", dilations);
  f.optional("pads", pads);
}

Sizes take_pads(Window& window) {
  const size_t rank = window.size() + 2;
  Sizes pads(2 * rank, 0);
  for (size_t i = 0; i < window.size(); ++i) {
    pads[i + 2] = std::exchange(window[i].pad_before, 0);
    pads[rank + i + 2] = std::exchange(window[i].pad_after, 0);
  }
  return pads;
}

Shape windowed_shape(const Shape& input, int64_t channels, const Window& window, bool ceil_mode) {
  require(input.size() == window.size() + 2, "the input needs {} dimensions, but has {}",
          window.size() + 2, input.size());
  Shape shape = {input[0], channels};
  for (size_t i = 0; i < window.size(); ++i) {
    shape.push_back(window[i].output_size(input[i + 2], ceil_mode));
  }
  return shape;
}

}  // namespace edgewise
