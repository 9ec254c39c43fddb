#include <cmath>
#include <numeric>

#include "edgewise/image.h"
#include "formats/data/pixel_axes.h"
#include "formats/data/tensor_data.h"

namespace edgewise {
namespace {

PixelAxes find_axes(const TensorInfo& input) {
  const std::optional<PixelAxes> axes = pixel_axes(input);
  if (axes) return *axes;
  fail<InputError>(
      "an image cannot fill an input of {}: it takes one float or uint8 image of 1 or 3 channels",
      type_name(input.dtype, input.shape));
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

ImagePlacement cropped(const ImageSize& image, const ImageSettings& settings,
                       const ImageSize& input) {
  const ImageSize scaled = scaled_size(image, settings, input);
  const ImageSize crop = crop_size(scaled, settings, input);
  // Ties go to even, as in torchvision.
  const auto start = [](int64_t excess) { return -std::llrint(excess / 2.0); };
  return {crop, scaled, start(scaled.width - crop.width), start(scaled.height - crop.height)};
}

ImagePlacement letterboxed(const ImageSize& image, const ImageSettings& settings,
                           const ImageSize& input) {
  require<InputError>(!settings.crop, "a letterbox keeps the whole image, so it takes no crop");
  std::optional<ImageSize> wanted = settings.resize;
  if (const std::optional<int64_t> side = settings.resize_shorter) wanted = ImageSize{*side, *side};
  const ImageSize frame = wanted.value_or(keeping_aspect(image, input));
  const ImageSize taken{fixed_or(input.width, frame.width), fixed_or(input.height, frame.height)};
  require<InputError>(frame == taken, "the letterbox is {}x{}, but the model takes {}x{}",
                      frame.width, frame.height, taken.width, taken.height);

  const double scale = std::min(static_cast<double>(frame.width) / image.width,
                                static_cast<double>(frame.height) / image.height);
  const auto fitted = [&](int64_t side) { return std::max<int64_t>(std::llrint(side * scale), 1); };
  const ImageSize scaled{fitted(image.width), fitted(image.height)};
  if (settings.letterbox == Letterbox::kTopLeft) return {frame, scaled};
  return {frame, scaled, (frame.width - scaled.width) / 2, (frame.height - scaled.height) / 2};
}

bool has_letterbox(const ImageSettings& settings) {
  return settings.letterbox.value_or(Letterbox::kOff) != Letterbox::kOff;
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

/// Taps for an axis that is scaled from `size` to `scaled`, and put at `offset` in one of `frame`
/// pixels. Only the pixels within that have any.
std::vector<Taps> axis_taps(int64_t size, int64_t scaled, int64_t offset, int64_t frame) {
  const double step = static_cast<double>(size) / scaled;
  const int64_t start = std::max<int64_t>(-offset, 0);
  std::vector<Taps> taps(std::min(scaled, frame));
  for (int64_t i = 0; i < std::ssize(taps); ++i) {
    taps[i] = triangle((start + i + 0.5) * step, std::max(step, 1.0), size);
  }
  return taps;
}

/// The frame of `place`, with `fill` where the image does not reach.
///
/// The filter is bilinear and antialiased. Its rounding is Pillow's, so a model sees the pixels it
/// was trained on.
Image framed(const Image& image, const ImagePlacement& place, uint8_t fill) {
  const int64_t channels = image.channels();
  const auto& [frame, scaled, left, upper] = place;
  Image result(frame, channels);
  std::fill_n(result.row(0), frame.width * frame.height * channels, fill);
  const std::vector<Taps> columns = axis_taps(image.width(), scaled.width, left, frame.width);
  const std::vector<Taps> rows = axis_taps(image.height(), scaled.height, upper, frame.height);

  // Scale across first, and only the rows that the crop needs.
  const int64_t top = rows.front().first;
  const Image band({std::ssize(columns), rows.back().end() - top}, channels);
  for (int64_t y = 0; y < band.height(); ++y) {
    const uint8_t* from = image.row(top + y);
    uint8_t* to = band.row(y);
    for (const Taps& taps : columns) {
      for (int64_t c = 0; c < channels; ++c) {
        *to++ = taps.blend(from + taps.first * channels + c, channels);
      }
    }
  }

  const int64_t row_length = band.width() * channels;
  for (int64_t y = 0; y < std::ssize(rows); ++y) {
    const uint8_t* from = band.row(rows[y].first - top);
    uint8_t* to =
        result.row(std::max<int64_t>(upper, 0) + y) + std::max<int64_t>(left, 0) * channels;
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

PixelRange pixel_range(const ImageSettings& settings) {
  // No pixels in 0..1 have such a mean or such a deviation.
  const bool is_for_bytes = std::ranges::any_of(settings.mean, [](float m) { return m > 1; }) ||
                            std::ranges::any_of(settings.std, [](float s) { return s > 10; });
  return settings.pixel_range.value_or(is_for_bytes ? PixelRange::kByte : PixelRange::kUnit);
}

Tensor normalize(const Image& image, const ImageSettings& settings, const TensorInfo& input,
                 const PixelAxes& axes) {
  Shape shape(input.shape.size(), 1);
  shape[axes.channel] = image.channels();
  shape[axes.height] = image.height();
  shape[axes.width] = image.width();
  Tensor tensor({input.dtype, shape});
  const TensorRef to = tensor.ref();
  const Dims strides = row_major_strides(shape);
  const bool reversed = settings.channel_order == ChannelOrder::kBgr;
  // Integer pixels keep their range.
  const float divisor =
      is_float(input.dtype) && pixel_range(settings) == PixelRange::kUnit ? 255 : 1;

  for (int64_t c = 0; c < image.channels(); ++c) {
    const uint8_t* from = image.row(0) + (reversed ? image.channels() - 1 - c : c);
    const float mean = for_channel(settings.mean, c, 0);
    const float deviation = for_channel(settings.std, c, 1);
    for (int64_t i = 0; i < image.width() * image.height(); ++i) {
      to.set(c * strides[axes.channel] + i * strides[axes.width],
             (from[i * image.channels()] / divisor - mean) / deviation);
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
  // A crop and a letterbox take each other's place.
  if (overrides.crop || has_letterbox(overrides)) base.crop = overrides.crop;
  if (overrides.crop || overrides.letterbox) base.letterbox = overrides.letterbox;
  if (overrides.letterbox_fill) base.letterbox_fill = overrides.letterbox_fill;
  if (overrides.pixel_range) base.pixel_range = overrides.pixel_range;
  if (!overrides.mean.empty()) base.mean = overrides.mean;
  if (!overrides.std.empty()) base.std = overrides.std;
  if (overrides.channel_order) base.channel_order = overrides.channel_order;
  return base;
}

ImagePlacement place_image(const ImageSize& size, const ImageSettings& settings,
                           const TensorInfo& input) {
  require<InputError>(size.width > 0 && size.height > 0, "the image must not be empty");
  const PixelAxes axes = find_axes(input);
  check(settings, input.dtype, input.shape[axes.channel]);
  const ImageSize input_size{input.shape[axes.width], input.shape[axes.height]};
  return (has_letterbox(settings) ? letterboxed : cropped)(size, settings, input_size);
}

OwnedTensor preprocess(const Image& rgb, const ImageSettings& settings, const TensorInfo& input) {
  constexpr uint8_t kDefaultFill = 114;  // As the YOLO family is trained.
  require<InputError>(rgb.channels() == 3, "the image must be RGB");
  const ImagePlacement place = place_image(rgb.size(), settings, input);
  const PixelAxes axes = find_axes(input);
  const Image image = framed(input.shape[axes.channel] == 1 ? to_grey(rgb) : rgb, place,
                             settings.letterbox_fill.value_or(kDefaultFill));
  return share_tensor(normalize(image, settings, input, axes));
}

}  // namespace edgewise
