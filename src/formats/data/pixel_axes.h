#pragma once

#include <algorithm>
#include <optional>

#include "edgewise/tensor.h"

namespace edgewise {

/// Where a model's input keeps the axes of an image.
struct PixelAxes {
  size_t channel = 0;
  size_t height = 0;
  size_t width = 0;
};

/// Empty unless `input` takes one float or uint8 image of 1 or 3 channels.
inline std::optional<PixelAxes> pixel_axes(const TensorInfo& input) {
  const std::vector<int64_t>& shape = input.shape;
  const bool batched = shape.size() == 4 && (shape[0] == 1 || shape[0] == kDynamic);
  const bool takes_pixels = is_float(input.dtype) || input.dtype == DType::kUint8;
  if ((batched || shape.size() == 3) && takes_pixels && std::ranges::count(shape, 0) == 0) {
    const size_t first = batched ? 1 : 0;
    for (const int64_t channels : {3, 1}) {
      if (shape[first] == channels) return PixelAxes{first, first + 1, first + 2};
      if (shape[first + 2] == channels) return PixelAxes{first + 2, first, first + 1};
    }
  }
  return std::nullopt;
}

}  // namespace edgewise
