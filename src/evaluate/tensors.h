// The tensors of a run.
#pragma once

#include "edgewise/evaluate.h"
#include "formats/data/pixel_axes.h"

namespace edgewise::evaluation {

/// "'boxes' float32[1,100,4], 'scores' float32[1,100]".
std::string listed(std::span<const TensorView> tensors);

bool is_finite(const TensorView& tensor);

/// The image that a run's outputs are about.
struct InputImage {
  /// With a batch of 1.
  TensorInfo info;
  PixelAxes axes;
  const void* data = nullptr;
};

/// The first input that looks like one.
std::optional<InputImage> image_in(const ModelRun& run);

}  // namespace edgewise::evaluation
