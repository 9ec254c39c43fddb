#pragma once

#include "evaluate/tensors.h"

namespace edgewise::evaluation {

/// A small BMP file of `image`, with its values stretched over the range of a pixel.
std::string thumbnail(const InputImage& image, ChannelOrder order);

}  // namespace edgewise::evaluation
