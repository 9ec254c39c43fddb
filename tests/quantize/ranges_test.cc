#include "quantize/ranges.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace edgewise::quant {
namespace {

constexpr std::array kMethods = {RangeMethod::kMinMax, RangeMethod::kPercentile,
                                 RangeMethod::kEntropy, RangeMethod::kEnhanced};

std::vector<float> long_tailed(size_t count) {
  std::mt19937 random(1);
  std::exponential_distribution<float> size(1);
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = i % 2 == 0 ? size(random) : -size(random) / 4;
  return values;
}

Histogram histogram_of(std::span<const float> values) {
  Histogram histogram;
  histogram.add(values);
  return histogram;
}

double squared_error(std::span<const float> values, Range range) {
  const auto [scale, zero_point] = affine_for(range, 8);
  double sum = 0;
  for (const float x : values) {
    const float stored = std::clamp<float>(std::rint(x / scale) + zero_point, 0, 255);
    sum += std::pow((stored - zero_point) * scale - x, 2);
  }
  return sum;
}

TEST(Ranges, MinMaxIsExactAndHoldsZero) {
  const Histogram both = histogram_of(std::array{-1.234F, 0.5F, 7.891F});
  EXPECT_EQ(choose_range(both, 8, RangeMethod::kMinMax, 0).low, -1.234F);
  EXPECT_EQ(choose_range(both, 8, RangeMethod::kMinMax, 0).high, 7.891F);
  EXPECT_EQ(histogram_of(std::array{2.0F, 3.0F}).extent().low, 0);
  EXPECT_EQ(histogram_of(std::array{-2.0F, -3.0F}).extent().high, 0);
}

TEST(Ranges, PercentileClipsItsShare) {
  const Histogram histogram = histogram_of(long_tailed(100'000));
  const Range range = choose_range(histogram, 8, RangeMethod::kPercentile, 99);
  EXPECT_NEAR(histogram.share_outside(range), 0.01, 0.001);
  EXPECT_EQ(choose_range(histogram, 8, RangeMethod::kPercentile, 100).high,
            histogram.extent().high);
}

TEST(Ranges, EntropyDropsAnOutlierAndKeepsTheRest) {
  std::vector<float> values = long_tailed(100'000);
  values[0] = 60;
  const Histogram histogram = histogram_of(values);
  const Range range = choose_range(histogram, 8, RangeMethod::kEntropy, 0);
  EXPECT_LT(range.high, 20);
  EXPECT_LT(histogram.share_outside(range), 0.002);
}

TEST(Ranges, EnhancedHasTheLeastError) {
  const std::vector<float> values = long_tailed(1'000'000);
  const Histogram histogram = histogram_of(values);
  const auto error = [&](RangeMethod method) {
    return squared_error(values, choose_range(histogram, 8, method, 99.99));
  };
  EXPECT_LT(error(RangeMethod::kEnhanced), 0.95 * error(RangeMethod::kMinMax));
  for (const RangeMethod other : kMethods) {
    EXPECT_LE(error(RangeMethod::kEnhanced), 1.02 * error(other));
  }
}

TEST(Ranges, EnhancedLeavesRoomBeyondFewValues) {
  const std::vector<float> values = long_tailed(100'000);
  const Histogram histogram = histogram_of(std::span(values).first(200));
  const auto error = [&](RangeMethod method) {
    return squared_error(values, choose_range(histogram, 8, method, 0));
  };
  EXPECT_LT(error(RangeMethod::kEnhanced), 0.2 * error(RangeMethod::kMinMax));
}

TEST(Ranges, ZerosAndConstantsGetUsableScales) {
  for (const RangeMethod method : kMethods) {
    for (const float value : {0.0F, 1e-40F, 3.0F, -3.0F}) {
      const std::vector<float> values(100, value);
      const Range range = choose_range(histogram_of(values), 8, method, 99.99);
      EXPECT_TRUE(std::isnormal(affine_for(range, 8).scale));
      EXPECT_LT(squared_error(values, range), 1e-2) << value;
    }
  }
}

TEST(Histogram, RefusesWhatIsNotFinite) {
  for (const float value : {NAN, -NAN, INFINITY, -INFINITY}) {
    Histogram histogram;
    EXPECT_FALSE(histogram.add(std::array{1.0F, value}));
    EXPECT_TRUE(histogram.bins().empty());
  }
}

}  // namespace
}  // namespace edgewise::quant
