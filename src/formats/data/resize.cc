#include "formats/data/resize.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace edgewise {
namespace {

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

}  // namespace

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

}  // namespace edgewise
