#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace edgewise {

enum class ChannelOrder : uint8_t { kRgb, kBgr };

struct ImageSize {
  int64_t width = 0;
  int64_t height = 0;

  bool operator==(const ImageSize&) const = default;
};

/// How an image becomes an input tensor: resize, centre crop, then (pixel / 255 - mean) / std.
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

  bool operator==(const ImageSettings&) const = default;
};

}  // namespace edgewise
