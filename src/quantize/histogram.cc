#include "quantize/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"

namespace edgewise::quant {
namespace {

constexpr uint32_t kSign = 0x8000'0000;

}  // namespace

void Histogram::add(std::span<const float> values) {
  // As integers, floats are ordered by size, and negative ones are the highest if unsigned.
  int32_t highest = 0;
  uint32_t lowest = kSign;
  for (const float value : values) {
    highest = std::max(highest, std::bit_cast<int32_t>(value));
    lowest = std::max(lowest, std::bit_cast<uint32_t>(value));
  }
  const double low = std::bit_cast<float>(lowest), high = std::bit_cast<float>(highest);
  require(std::isfinite(low) && std::isfinite(high),
          "it makes the model compute NaN or infinity; check its values and its preprocessing");
  extent_ = {std::min(extent_.low, low), std::max(extent_.high, high)};
  for (const float value : values) ++counts_[std::bit_cast<uint32_t>(value) >> 16];
}

std::vector<Histogram::Bin> Histogram::bins() const {
  std::vector<Bin> bins;
  for (uint32_t index = 0; index < counts_.size(); ++index) {
    if (counts_[index] == 0) continue;
    const double first = std::bit_cast<float>(index << 16);
    const double last = std::bit_cast<float>(index << 16 | 0xFFFF);
    const double middle =
        first == 0 ? 0 : std::clamp((first + last) / 2, extent_.low, extent_.high);
    bins.push_back({middle, std::abs(last - first), static_cast<double>(counts_[index])});
  }
  std::ranges::sort(bins, {}, &Bin::value);
  return bins;
}

double Histogram::share_outside(Range range) const {
  double outside = 0, all = 0;
  for (const Bin& bin : bins()) {
    all += bin.count;
    if (bin.value < range.low || bin.value > range.high) outside += bin.count;
  }
  return all == 0 ? 0 : outside / all;
}

}  // namespace edgewise::quant
