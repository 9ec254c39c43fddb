#include <gtest/gtest.h>

#include "edgewise/profile.h"

namespace edgewise {
namespace {

TEST(Summarize, InterpolatesPercentilesOfUnsortedSamples) {
  const Summary summary = summarize({4, 1, 13, 2});
  EXPECT_EQ(summary.count, 4U);
  EXPECT_EQ(summary.min, 1);
  EXPECT_DOUBLE_EQ(summary.p10, 1.3);
  EXPECT_DOUBLE_EQ(summary.p50, 3);
  EXPECT_DOUBLE_EQ(summary.p90, 10.3);
  EXPECT_EQ(summary.max, 13);
  EXPECT_EQ(summary.mean, 5);
}

TEST(Summarize, TakesOneSampleOrNone) {
  EXPECT_EQ(summarize({7}).p10, 7);
  EXPECT_EQ(summarize({7}).p90, 7);
  EXPECT_EQ(summarize({}).count, 0U);
  EXPECT_EQ(summarize({}).mean, 0);
}

}  // namespace
}  // namespace edgewise
