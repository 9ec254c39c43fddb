#include <algorithm>

#include "base/error.h"
#include "formats/data/resize.h"
#include "formats/data/tensor_data.h"

namespace edgewise {
namespace {

/// Where a model's input keeps the axes of an image.
struct PixelAxes {
  size_t channel = 0;
  size_t height = 0;
  size_t width = 0;
};

PixelAxes find_axes(const TensorType& input) {
  const Shape& shape = input.shape;
  const bool batched = shape.size() == 4 && (shape[0] == 1 || shape[0] == kDynamic);
  const bool takes_pixels = is_float(input.dtype) || input.dtype == DType::kUint8;
  const bool empty = std::count(shape.begin(), shape.end(), 0) > 0;
  if ((batched || shape.size() == 3) && takes_pixels && !empty) {
    const size_t first = batched ? 1 : 0;
    for (const int64_t channels : {3, 1}) {
      if (shape[first] == channels) return {first, first + 1, first + 2};
      if (shape[first + 2] == channels) return {first + 2, first, first + 1};
    }
  }
  fail<InputError>(
      "an image cannot fill an input of {}: it takes one float or uint8 image of 1 or 3 channels",
      to_string(input));
}

int64_t fixed_or(int64_t size, int64_t fallback) { return size == kDynamic ? fallback : size; }

/// `target`, with an open side following the image's aspect ratio, rounded down as in torchvision.
ImageSize keeping_aspect(const ImageSize& image, const ImageSize& target) {
  if (target.width == kDynamic && target.height == kDynamic) return image;
  return {fixed_or(target.width, std::max<int64_t>(target.height * image.width / image.height, 1)),
          fixed_or(target.height, std::max<int64_t>(target.width * image.height / image.width, 1))};
}

ImageSize scaled_size(const ImageSize& image, const ImageSettings& settings,
                      const ImageSize& input) {
  if (settings.resize) return *settings.resize;
  if (const std::optional<int64_t> side = settings.resize_shorter) {
    const bool portrait = image.width <= image.height;
    return keeping_aspect(image, {portrait ? *side : kDynamic, portrait ? kDynamic : *side});
  }
  return settings.crop ? image : keeping_aspect(image, input);
}

ImageSize crop_size(const ImageSize& scaled, const ImageSettings& settings,
                    const ImageSize& input) {
  const ImageSize wanted = settings.crop.value_or(scaled);
  const ImageSize crop{fixed_or(input.width, wanted.width), fixed_or(input.height, wanted.height)};
  require<InputError>(!settings.crop || crop == wanted,
                      "the crop is {}x{}, but the model takes {}x{}", wanted.width, wanted.height,
                      crop.width, crop.height);
  require<InputError>(
      crop.width <= scaled.width && crop.height <= scaled.height,
      "the image, at {}x{}, is smaller than the {}x{} to crop from it; give a larger --resize",
      scaled.width, scaled.height, crop.width, crop.height);
  return crop;
}

/// Settings may come from a container, so nothing about them is taken on trust.
void check(const ImageSettings& settings, DType dtype, int64_t channels) {
  const int64_t shorter = settings.resize_shorter.value_or(1);
  for (const ImageSize& size : {ImageSize{shorter, 1}, settings.resize.value_or(ImageSize{1, 1}),
                                settings.crop.value_or(ImageSize{1, 1})}) {
    require<InputError>(
        std::min(size.width, size.height) > 0 && std::max(size.width, size.height) <= kMaxPixels,
        "the sizes to resize and crop to must be between 1 and {}", kMaxPixels);
  }
  for (const int64_t count : {std::ssize(settings.mean), std::ssize(settings.std)}) {
    require<InputError>(count == 0 || is_float(dtype),
                        "mean and std do not apply to an input of uint8 pixels");
    require<InputError>(count <= 1 || count == channels,
                        "mean or std has {} values, but the input has {} channel(s)", count,
                        channels);
  }
  require<InputError>(std::count(settings.std.begin(), settings.std.end(), 0.0F) == 0,
                      "std must not be 0");
}

/// ITU-R 601 luma, rounded as in Pillow.
Image to_grey(const Image& rgb) {
  Image grey(rgb.size(), 1);
  const uint8_t* from = rgb.row(0);
  uint8_t* to = grey.row(0);
  for (int64_t left = rgb.width() * rgb.height(); left > 0; --left, from += 3) {
    *to++ = (from[0] * 19595 + from[1] * 38470 + from[2] * 7471 + 0x8000) >> 16;
  }
  return grey;
}

float for_channel(const std::vector<float>& values, int64_t channel, float fallback) {
  return values.empty() ? fallback : values[values.size() == 1 ? 0 : channel];
}

Tensor normalize(const Image& image, const ImageSettings& settings, const TensorType& input,
                 const PixelAxes& axes) {
  Shape shape(input.rank(), 1);
  shape[axes.channel] = image.channels();
  shape[axes.height] = image.height();
  shape[axes.width] = image.width();
  Tensor tensor({input.dtype, shape});
  const TensorRef to = tensor.ref();
  const Dims strides = row_major_strides(shape);
  const bool reversed = settings.channel_order == ChannelOrder::kBgr;
  const float white = is_float(input.dtype) ? 255 : 1;  // Integer pixels keep their range.

  for (int64_t c = 0; c < image.channels(); ++c) {
    const uint8_t* from = image.row(0) + (reversed ? image.channels() - 1 - c : c);
    const float mean = for_channel(settings.mean, c, 0);
    const float deviation = for_channel(settings.std, c, 1);
    for (int64_t i = 0; i < image.width() * image.height(); ++i) {
      to.set(c * strides[axes.channel] + i * strides[axes.width],
             (from[i * image.channels()] / white - mean) / deviation);
    }
  }
  return tensor;
}

}  // namespace

Image::Image(const ImageSize& size, int64_t channels) {
  require<InputError>(size.width <= kMaxPixels / std::max<int64_t>(size.height, 1),
                      "an image of {}x{} is too large: the limit is {} pixels", size.width,
                      size.height, kMaxPixels);
  pixels_ = zero_tensor(DType::kUint8, Shape{size.height, size.width, channels});
}

ImageSettings overridden(ImageSettings base, const ImageSettings& overrides) {
  if (overrides.resize || overrides.resize_shorter) {
    base.resize = overrides.resize;
    base.resize_shorter = overrides.resize_shorter;
  }
  if (overrides.crop) base.crop = overrides.crop;
  if (!overrides.mean.empty()) base.mean = overrides.mean;
  if (!overrides.std.empty()) base.std = overrides.std;
  if (overrides.channel_order) base.channel_order = overrides.channel_order;
  return base;
}

OwnedTensor preprocess(const Image& rgb, const ImageSettings& settings, const TensorInfo& input) {
  require<InputError>(rgb.channels() == 3 && rgb.width() > 0 && rgb.height() > 0,
                      "the image must be RGB, and not empty");
  const TensorType type{input.dtype, Shape(input.shape)};
  const PixelAxes axes = find_axes(type);
  const int64_t channels = input.shape[axes.channel];
  check(settings, input.dtype, channels);

  const ImageSize input_size{input.shape[axes.width], input.shape[axes.height]};
  const ImageSize scaled = scaled_size(rgb.size(), settings, input_size);
  const ImageSize crop = crop_size(scaled, settings, input_size);
  const Image image = resize_and_crop(channels == 1 ? to_grey(rgb) : rgb, scaled, crop);
  return share_tensor(normalize(image, settings, type, axes));
}

}  // namespace edgewise
