#include "formats/data/image.h"

#include "base/error.h"
#include "formats/data/decoders.h"

namespace edgewise {
namespace {

TensorType pixel_type(const ImageSize& size, int64_t channels) {
  require(size.width <= kMaxPixels / std::max<int64_t>(size.height, 1),
          "a picture of {}x{} is too large: the limit is {} pixels", size.width, size.height,
          kMaxPixels);
  return {DType::kUint8, {size.height, size.width, channels}};
}

}  // namespace

Image::Image(const ImageSize& size, int64_t channels) : pixels_(pixel_type(size, channels)) {}

Image decode_image(const Bytes& file) {
  require(is_image(file), "it is neither a JPEG nor a PNG");
  return is_jpeg(file) ? decode_jpeg(file) : decode_png(file);
}

}  // namespace edgewise
