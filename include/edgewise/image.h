// Turning images into inputs, as a model saw them in training.
#pragma once

#include "edgewise/image_settings.h"
#include "edgewise/tensor.h"

#pragma GCC visibility push(default)
namespace edgewise {

/// Above the 200 megapixels of the largest phone cameras.
inline constexpr int64_t kMaxPixels = int64_t{1} << 28;

/// 8-bit pixels, row by row, with interleaved channels. Copies share the pixels.
class Image {
 public:
  /// Black. Throws InputError if it has more than kMaxPixels.
  Image(const ImageSize& size, int64_t channels);

  int64_t height() const { return pixels_.shape[0]; }
  int64_t width() const { return pixels_.shape[1]; }
  int64_t channels() const { return pixels_.shape[2]; }
  ImageSize size() const { return {width(), height()}; }
  uint8_t* row(int64_t y) const {
    return static_cast<uint8_t*>(pixels_.data.get()) + y * width() * channels();
  }

 private:
  OwnedTensor pixels_;
};

/// `base`, with each setting that `overrides` has replaced.
ImageSettings overridden(ImageSettings base, const ImageSettings& overrides);

/// Where an image lies in the input that was made of it.
struct ImagePlacement {
  /// Of the input.
  ImageSize frame;
  /// Of the image, once it is resized.
  ImageSize scaled;
  /// The place of its corner in the frame. It is negative after a crop.
  int64_t left = 0;
  int64_t top = 0;
};

/// Where preprocess() puts an image of this size. Throws InputError.
ImagePlacement place_image(const ImageSize& size, const ImageSettings& settings,
                           const TensorInfo& input);

/// Makes an RGB image into a tensor for `input`, whose shape tells whether it is NCHW, NHWC, CHW or
/// HWC. A dynamic height or width takes the size after resizing and cropping. Throws InputError.
OwnedTensor preprocess(const Image& rgb, const ImageSettings& settings, const TensorInfo& input);

}  // namespace edgewise
#pragma GCC visibility pop
