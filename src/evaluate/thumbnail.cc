#include "evaluate/thumbnail.h"

#include <cmath>

#include "formats/data/tensor_data.h"

namespace edgewise::evaluation {
namespace {

/// For 24-bit pixels without compression.
std::string bmp_header(int64_t width, int64_t height, int64_t pixel_bytes) {
  constexpr int64_t kBytes = 54, kInfoBytes = 40, kOnePlaneOf24Bits = 1 | 24 << 16;
  std::string header = "BM";
  for (const int64_t field :
       {kBytes + pixel_bytes, int64_t{0}, kBytes, kInfoBytes, width, height, kOnePlaneOf24Bits}) {
    for (const int shift : {0, 8, 16, 24}) header += static_cast<char>(field >> shift);
  }
  header.resize(kBytes);
  return header;
}

}  // namespace

std::string thumbnail(const InputImage& image, ChannelOrder order) {
  constexpr int64_t kLongestSide = 112;
  const auto& [info, axes, data] = image;
  const int64_t step =
      ceil_div(std::max(info.shape[axes.width], info.shape[axes.height]), kLongestSide);
  const int64_t width = ceil_div(info.shape[axes.width], step);
  const int64_t height = ceil_div(info.shape[axes.height], step);
  const Dims strides = row_major_strides(Shape(info.shape));

  // A BMP starts with the bottom row, and with blue.
  std::vector<double> values;
  for (int64_t y = height; y-- > 0;) {
    for (int64_t i = 0; i < 3 * width; ++i) {
      const int64_t channel =
          (order == ChannelOrder::kBgr ? i % 3 : 2 - i % 3) % info.shape[axes.channel];
      const int64_t pixel = step * (y * strides[axes.height] + i / 3 * strides[axes.width]);
      const double value = load_float(info.dtype, data, pixel + channel * strides[axes.channel]);
      values.push_back(std::isfinite(value) ? value : 0);
    }
  }
  const auto [low, high] = std::ranges::minmax(values);
  const int64_t row_bytes = round_up(3 * width, 4);
  std::string pixels(height * row_bytes, '\0');
  for (int64_t i = 0; i < std::ssize(values) && high > low; ++i) {
    pixels[i / (3 * width) * row_bytes + i % (3 * width)] =
        static_cast<char>(std::lround(UINT8_MAX * (values[i] - low) / (high - low)));
  }
  return bmp_header(width, height, std::ssize(pixels)) + pixels;
}

}  // namespace edgewise::evaluation
