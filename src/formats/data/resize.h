#pragma once

#include "edgewise/image.h"

namespace edgewise {

/// Scales `image` to `scaled` and returns the centre `crop` of that, which must fit inside.
///
/// The filter is bilinear and antialiased. Its rounding is Pillow's and the crop's is
/// torchvision's, so a model sees the pixels it was trained on.
Image resize_and_crop(const Image& image, const ImageSize& scaled, const ImageSize& crop);

}  // namespace edgewise
