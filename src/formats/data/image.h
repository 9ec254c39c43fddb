#pragma once

#include <cstdint>

#include "base/file.h"
#include "base/tensor.h"
#include "edgewise/image_settings.h"

namespace edgewise {

/// Above the 200 megapixels of the largest phone cameras.
inline constexpr int64_t kMaxPixels = int64_t{1} << 28;

/// 8-bit pixels, row by row, with interleaved channels.
class Image {
 public:
  Image() = default;
  /// Black. Throws if it has more than kMaxPixels.
  Image(const ImageSize& size, int64_t channels);
  /// Requires a uint8 tensor of shape [height, width, channels].
  explicit Image(const Tensor& pixels) : pixels_(pixels.dense()) {}

  int64_t height() const { return pixels_.shape()[0]; }
  int64_t width() const { return pixels_.shape()[1]; }
  int64_t channels() const { return pixels_.shape()[2]; }
  ImageSize size() const { return {width(), height()}; }
  const Tensor& pixels() const { return pixels_; }
  uint8_t* row(int64_t y) const { return pixels_.data<uint8_t>() + y * width() * channels(); }

 private:
  Tensor pixels_{TensorType{DType::kUint8, {0, 0, 0}}};
};

// These go by how the file starts.
inline bool is_jpeg(const Bytes& file) { return file.text().starts_with("\xFF\xD8\xFF"); }
inline bool is_png(const Bytes& file) { return file.text().starts_with("\x89PNG"); }
inline bool is_image(const Bytes& file) { return is_jpeg(file) || is_png(file); }

/// Decodes a JPEG or PNG to upright RGB. Alpha is dropped. Throws if the file is damaged.
Image decode_image(const Bytes& file);

}  // namespace edgewise
