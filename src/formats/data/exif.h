#pragma once

#include <cstdint>
#include <span>

#include "formats/data/image.h"

namespace edgewise {

/// Turns and mirrors an image as its EXIF block, which starts at the TIFF header, asks. Like a
/// photo viewer, it ignores a block that it cannot read.
Image upright(const Image& stored, std::span<const uint8_t> exif);

}  // namespace edgewise
