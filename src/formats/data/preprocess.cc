#include <cmath>
#include <numeric>

#include "edgewise/image.h"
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

constexpr int kFractionBits = 22;
constexpr int32_t kOne = 1 << kFractionBits;

/// The run of source pixels that make one scaled pixel, with their fixed-point weights.
struct Taps {
  int64_t first = 0;
  std::vector<int32_t> weights;

  int64_t end() const { return first + std::ssize(weights); }

  uint8_t blend(const uint8_t* sample, int64_t stride) const {
    int32_t sum = kOne / 2;
    for (int64_t i = 0; i < std::ssize(weights); ++i) sum += weights[i] * sample[i * stride];
    return std::min(sum >> kFractionBits, 255);
  }
};

Taps triangle(double centre, double radius, int64_t size) {
  const auto edge = [&](double at) { return std::clamp<int64_t>(std::floor(at + 0.5), 0, size); };
  Taps taps{.first = edge(centre - radius)};
  std::vector<double> heights;
  for (int64_t i = taps.first; i < edge(centre + radius); ++i) {
    heights.push_back(std::max(1 - std::abs(i + 0.5 - centre) / radius, 0.0));
  }
  const double total = std::accumulate(heights.begin(), heights.end(), 0.0);
  for (const double height : heights) taps.weights.push_back(std::lround(height / total * kOne));
  return taps;
}

/// Taps for the middle `kept` pixels of an axis that is scaled from `size` to `scaled`.
std::vector<Taps> axis_taps(int64_t size, int64_t scaled, int64_t kept) {
  const double step = static_cast<double>(size) / scaled;
  const double start = std::nearbyint((scaled - kept) / 2.0);  // Ties go to even, as in Python.
  std::vector<Taps> taps(kept);
  for (int64_t i = 0; i < kept; ++i) {
    taps[i] = triangle((start + i + 0.5) * step, std::max(step, 1.0), size);
  }
  return taps;
}

/// Scales `image` to `scaled` and returns the centre `crop` of that, which must fit inside.
///
/// The filter is bilinear and antialiased. Its rounding is Pillow's and the crop's is
/// torchvision's, so a model sees the pixels it was trained on.
Image resize_and_crop(const Image& image, const ImageSize& scaled, const ImageSize& crop) {
  const int64_t channels = image.channels();
  Image result(crop, channels);
  const std::vector<Taps> columns = axis_taps(image.width(), scaled.width, crop.width);
  const std::vector<Taps> rows = axis_taps(image.height(), scaled.height, crop.height);

  // Scale across first, and only the rows that the crop needs.
  const int64_t top = rows.front().first;
  const Image band({crop.width, rows.back().end() - top}, channels);
  for (int64_t y = 0; y < band.height(); ++y) {
    const uint8_t* from = image.row(top + y);
    uint8_t* to = band.row(y);
    for (const Taps& taps : columns) {
      for (int64_t c = 0; c < channels; ++c) {
        *to++ = taps.blend(from + taps.first * channels + c, channels);
      }
    }
  }

  const int64_t row_length = crop.width * channels;
  for (int64_t y = 0; y < crop.height; ++y) {
    const uint8_t* from = band.row(rows[y].first - top);
    uint8_t* to = result.row(y);
    for (int64_t i = 0; i < row_length; ++i) to[i] = rows[y].blend(from + i, row_length);
  }
  return result;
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
  pixels_ = zero_tensor(DType::kUint8, Dims{size.height, size.width, channels});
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
