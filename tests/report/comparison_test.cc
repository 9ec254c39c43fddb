#include "report/comparison.h"

#include <gtest/gtest.h>

#include "report/breakdown.h"
#include "report/profiles.h"

namespace edgewise {
namespace {

Side side_of(const PlanProfile& runs) { return {.latency_ms = runs.total_ms[0], .runs = runs}; }

TEST(StepGaps, PairsEqualWorkUnderOtherNamesAndLeavesCopiesAlone) {
  const Side a = side_of(runs_of({{step_of("Linear", "gemm", 100), 4}}, 0.5));
  const Side b = side_of(runs_of(
      {{step_of("Copy", "in"), 2}, {step_of("Conv", "conv", 100), 7}, {step_of("Copy", "out"), 1}},
      0.25));
  const std::vector<Gap> gaps = step_gaps(a, b);
  ASSERT_EQ(gaps.size(), 4U);
  EXPECT_EQ(std::tuple(gaps[0].in_a, gaps[0].in_b, gaps[0].size()), std::tuple(0U, 1U, 3));
  EXPECT_EQ(std::tuple(gaps[1].in_a, gaps[1].in_b), std::tuple(std::nullopt, 0U));
  EXPECT_EQ(std::tuple(gaps[3].kind, gaps[3].size()), std::tuple(kOverheadLine, -0.25));
  EXPECT_EQ(sum_by_kind(gaps, {{"layout copies"}})[0].size(), 3);
}

TEST(StepGaps, FindsWhichOfSeveralAlikeStepsIsMissing) {
  const auto conv = [](const char* name) { return std::pair(step_of("Conv", name, 100), 1.0); };
  const std::vector<Gap> gaps = step_gaps(side_of(runs_of({conv("a"), conv("b"), conv("c")})),
                                          side_of(runs_of({conv("a"), conv("c")})));
  EXPECT_EQ(std::tuple(gaps[0].in_a, gaps[0].in_b), std::tuple(1U, std::nullopt));
  EXPECT_EQ(gaps[1].size(), 0);
}

TEST(StepGaps, AddsUpToTheLatenciesThatWereTimedWithoutProfiling) {
  const Side a = side_of(runs_of({{step_of("Conv", "c"), 3}}, 1));
  Side b = a;
  b.latency_ms = 8;
  const std::vector<Gap> gaps = step_gaps(a, b);
  EXPECT_EQ(std::tuple(gaps[0].b, gaps[1].b), std::tuple(6, 2));
}

TEST(CompareTimings, NeedsATimeForEveryBlockOnBothSides) {
  const Profile profile{.plans = {runs_of({{step_of("Conv", "c"), 1}})}};
  const TimedModel a{"a", {1, 1, 1}, profile};
  EXPECT_EQ(Json::parse(compare_timings(a, {"b", {2, 2, 2}, profile}, {}).json)["verdict"],
            "slower");
  EXPECT_THROW(compare_timings(a, {"b", {2, 2}, profile}, {}), InputError);
  EXPECT_THROW(compare_timings(a, {"b", {2, 2, 2}, {}}, {}), InputError);
}

TEST(MatchInputs, MovesChannelsLastAndSettlesOpenDimensions) {
  const std::vector<int64_t> shape = {1, 2, 1, 3};
  const uint8_t planes[] = {1, 2, 3, 4, 5, 6};
  const TensorView x[] = {{"x", DType::kUint8, shape, planes}};
  const auto match = [&](const TensorInfo& wanted) { return match_inputs(x, {&wanted, 1}); };
  const MatchedTensor nhwc = match({"y", DType::kUint8, {kDynamic, 1, 3, 2}}).value().at(0);
  EXPECT_EQ(nhwc.info, (TensorInfo{"y", DType::kUint8, {1, 1, 3, 2}}));
  const auto* pixels = static_cast<const uint8_t*>(nhwc.view().data);
  EXPECT_EQ(std::vector(pixels, pixels + 6), (std::vector<uint8_t>{1, 4, 2, 5, 3, 6}));
  EXPECT_TRUE(match({"x", DType::kUint8, {2, 3}}));
  EXPECT_FALSE(match({"x", DType::kUint8, {6}}));
  EXPECT_FALSE(match({"x", DType::kInt8, shape}));
}

}  // namespace
}  // namespace edgewise
