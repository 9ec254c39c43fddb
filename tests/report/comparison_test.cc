#include "report/comparison.h"

#include <gtest/gtest.h>

#include "report/profiles.h"

namespace edgewise {
namespace {

Side side_of(const PlanProfile& runs) { return {.latency_ms = runs.total_ms[0], .runs = runs}; }

TEST(Attribute, PairsEqualWorkUnderOtherNamesAndLeavesCopiesAlone) {
  const Side a = side_of(runs_of({{step_of("Linear", "gemm", 100), 4}}, 0.5));
  const Side b = side_of(runs_of(
      {{step_of("Copy", "in"), 2}, {step_of("Conv", "conv", 100), 7}, {step_of("Copy", "out"), 1}},
      0.25));
  const std::vector<Gap> gaps = attribute(a, b);
  ASSERT_EQ(gaps.size(), 4U);
  EXPECT_EQ(std::tuple(gaps[0].step_a, gaps[0].step_b, gaps[0].ms()), std::tuple(0U, 1U, 3));
  EXPECT_EQ(std::tuple(gaps[1].step_a, gaps[1].step_b), std::tuple(std::nullopt, 0U));
  EXPECT_EQ(std::tuple(gaps[3].kind, gaps[3].ms()), std::tuple(TimeKind::kOverhead, -0.25));
  EXPECT_EQ(by_kind(gaps)[static_cast<size_t>(TimeKind::kCopy)].ms(), 3);
}

TEST(Attribute, FindsWhichOfSeveralAlikeStepsIsMissing) {
  const auto conv = [](const char* name) { return std::pair(step_of("Conv", name, 100), 1.0); };
  const std::vector<Gap> gaps = attribute(side_of(runs_of({conv("a"), conv("b"), conv("c")})),
                                          side_of(runs_of({conv("a"), conv("c")})));
  EXPECT_EQ(std::tuple(gaps[0].step_a, gaps[0].step_b), std::tuple(1U, std::nullopt));
  EXPECT_EQ(gaps[1].ms(), 0);
}

TEST(Attribute, AddsUpToTheLatenciesThatWereTimedWithoutProfiling) {
  const Side a = side_of(runs_of({{step_of("Conv", "c"), 3}}, 1));
  Side b = a;
  b.latency_ms = 8;
  const std::vector<Gap> gaps = attribute(a, b);
  EXPECT_EQ(std::tuple(gaps[0].b_ms, gaps[1].b_ms), std::tuple(6, 2));
}

}  // namespace
}  // namespace edgewise
