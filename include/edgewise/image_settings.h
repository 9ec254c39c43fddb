#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace edgewise {

enum class ChannelOrder : uint8_t { kRgb, kBgr };

/// Where an image goes when it is scaled to fit the input without being stretched.
enum class Letterbox : uint8_t { kOff, kCenter, kTopLeft };

/// The value of a white pixel before the mean is subtracted: 1 or 255.
enum class PixelRange : uint8_t { kUnit, kByte };

struct ImageSize {
  int64_t width = 0;
  int64_t height = 0;

  bool operator==(const ImageSize&) const = default;
};

/// How an image becomes an input tensor: resize, centre crop or letterbox, then (pixel - mean) /
/// std.
struct ImageSettings {
  /// Scales the shorter side to this many pixels and keeps the aspect ratio.
  std::optional<int64_t> resize_shorter;
  /// Scales to exactly this size. With neither resize, the image is scaled to the input's size.
  std::optional<ImageSize> resize;
  /// The size of the centre crop, which must be the input's. It defaults to that.
  std::optional<ImageSize> crop;
  /// One value, or one per channel in the model's channel order. Empty means 0.
  std::vector<float> mean;
  /// As `mean`. Empty means 1.
  std::vector<float> std;
  /// Defaults to RGB.
  std::optional<ChannelOrder> channel_order;
  /// Fits the whole image into the input, or into the size to resize to, and fills the rest.
  /// Defaults to kOff.
  std::optional<Letterbox> letterbox;
  /// The grey of that rest. Defaults to 114.
  std::optional<uint8_t> letterbox_fill;
  /// Defaults to kByte if a mean is above 1 or a std above 10, and else to kUnit.
  std::optional<PixelRange> pixel_range;

  bool operator==(const ImageSettings&) const = default;
};

}  // namespace edgewise
