#include "evaluate/tensors.h"

#include <cmath>

#include "formats/data/tensor_data.h"

namespace edgewise::evaluation {

std::string listed(std::span<const TensorView> tensors) {
  std::string text;
  for (const TensorView& tensor : tensors) {
    text += fmt::format("{}'{}' {}", text.empty() ? "" : ", ", tensor.name,
                        type_name(tensor.dtype, tensor.shape));
  }
  return text;
}

bool is_finite(const TensorView& tensor) {
  for (int64_t i = 0, count = element_count(tensor.shape); i < count; ++i) {
    if (!std::isfinite(get_element(tensor, i))) return false;
  }
  return true;
}

std::optional<InputImage> image_in(const ModelRun& run) {
  for (const TensorView& input : run.inputs) {
    TensorInfo info{std::string(input.name), input.dtype, {input.shape.begin(), input.shape.end()}};
    const bool is_batch = info.shape.size() == 4 && run.item < info.shape[0];
    if (is_batch) info.shape[0] = 1;
    const std::optional<PixelAxes> axes = pixel_axes(info);
    if (!axes) continue;
    const size_t start = is_batch ? run.item * element_count(info.shape) * size_of(info.dtype) : 0;
    return InputImage{std::move(info), *axes, bytes_in(input).data() + start};
  }
  return std::nullopt;
}

}  // namespace edgewise::evaluation
