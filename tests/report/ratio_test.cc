#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <vector>

#include "report/comparison.h"

namespace edgewise {
namespace {

constexpr int kTries = 500;

/// The standard's distributions differ between libraries, so the noise is made here.
class Noise {
 public:
  /// A factor around 1, with the relative deviation `spread`.
  double factor(double spread) {
    double sum = -6;
    for (int i = 0; i < 12; ++i) sum += random_() * 0x1p-32;
    return std::exp(spread * sum);
  }

  std::vector<double> blocks(double ratio, double spread) {
    std::vector<double> ratios(20);
    for (double& each : ratios) each = ratio * factor(spread);
    return ratios;
  }

  /// Runs on a machine whose speed changes after every 25.
  std::vector<double> series(double ms, double spread) {
    std::vector<double> times;
    for (int spell = 0; spell < 20; ++spell) {
      const double level = ms * factor(spread);
      for (int run = 0; run < 25; ++run) times.push_back(level * factor(0.005));
    }
    return times;
  }

 private:
  std::mt19937 random_;
};

template <typename Try>
double share_of_tries(const Try& holds) {
  int count = 0;
  for (int i = 0; i < kTries; ++i) count += holds() ? 1 : 0;
  return 1.0 * count / kTries;
}

TEST(Ratio, IntervalHoldsTheTruthAsOftenAsItClaims) {
  Noise noise;
  const double covered = share_of_tries([&] {
    const Ratio ratio = ratio_of_blocks(noise.blocks(1.5, 0.2));
    return ratio.low < 1.5 && 1.5 < ratio.high;
  });
  EXPECT_GT(covered, 0.975);
  EXPECT_LT(covered, 1);
}

TEST(Ratio, FindsTenPercentDespiteDisturbedBlocks) {
  Noise noise;
  const double found = share_of_tries([&] {
    std::vector<double> ratios = noise.blocks(1.1, 0.04);
    ratios[3] /= 3;
    ratios[11] *= 5;
    return ratio_of_blocks(ratios).is_a_difference(0.02);
  });
  EXPECT_GT(found, 0.99);
}

TEST(Ratio, IgnoresACertainGapBelowTheFloor) {
  const Ratio ratio = ratio_of_blocks(Noise().blocks(0.99, 0.001));
  EXPECT_LT(ratio.high, 1);
  EXPECT_FALSE(ratio.is_a_difference(0.02));
  EXPECT_TRUE(ratio.is_a_difference(0.005));
}

TEST(Ratio, DoesNotTakeNeighbouringRunsForIndependent) {
  Noise noise;
  const auto differs = [&](double ms, double spread) {
    const std::vector<double> a = noise.series(1, spread), b = noise.series(ms, spread);
    return ratio_of_series(a, b).is_a_difference(0);
  };
  EXPECT_LT(share_of_tries([&] { return differs(1, 0.1); }), 0.02);
  EXPECT_GT(share_of_tries([&] { return differs(1.1, 0.02); }), 0.99);
}

TEST(Ratio, LeavesTheIntervalOpenForOneRun) {
  const Ratio ratio = ratio_of_series(std::vector{1.0}, std::vector{2.0, 2.0});
  EXPECT_DOUBLE_EQ(ratio.estimate, 2);
  EXPECT_EQ(ratio.high, INFINITY);
  EXPECT_FALSE(ratio.is_a_difference(0));
}

}  // namespace
}  // namespace edgewise
