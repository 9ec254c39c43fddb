#pragma once

#include "base/tensor.h"
#include "edgewise/image_settings.h"
#include "formats/data/image.h"

namespace edgewise {

/// `base`, with each setting that `overrides` has replaced.
ImageSettings overridden(ImageSettings base, const ImageSettings& overrides);

/// Makes an RGB photo into a dense tensor of the type `input`, whose shape tells whether it is
/// NCHW, NHWC, CHW or HWC. A dynamic height or width takes the size after resizing and cropping.
Tensor preprocess(const Image& photo, const ImageSettings& settings, const TensorType& input);

}  // namespace edgewise
