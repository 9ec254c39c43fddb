#include "plan/tuner.h"

#include "base/checksum.h"
#include "formats/data/file_testing.h"
#include "plan/chains.h"
#include "support/networks.h"
#include "support/programs.h"

namespace edgewise::testing {
namespace {

constexpr double kNoTime = 1e-12, kAmpleTime = 600;

class Tuner : public ::testing::Test {
 protected:
  Tuned tune_for(double seconds) {
    return tune(graph, backend, {}, {seconds, [&](double share) { progress.push_back(share); }},
                measurements);
  }

  /// Files the modelled time of every candidate, times `factor` for those of the untuned plan.
  void fill_measurements(double factor) {
    const Graph chained = with_chains(graph, backend).value_or(graph);
    for (const Unit& unit : find_units(chained, backend, {}).list) {
      for (const Candidate& candidate : unit.candidates) {
        const Step& step = candidate.step;
        const bool chosen = std::ranges::count(untuned.steps, step.key, &Step::key) > 0;
        measurements[to_hex(step.key)] = step.nanoseconds * (chosen ? factor : 1);
      }
    }
  }

  const Backend& backend = portable_backend();
  const Graph graph = residual_network(1);
  const Program untuned = make_plan(graph, backend).program;
  Measurements measurements;
  std::vector<double> progress;
};

TEST_F(Tuner, KeepsTheUntunedPlanIfThereIsNoTime) {
  const Tuned tuned = tune_for(kNoTime);
  EXPECT_GT(tuned.untimed, 0);
  EXPECT_TRUE(measurements.empty());
  EXPECT_EQ(listing(tuned.plan.program), listing(untuned));
}

TEST_F(Tuner, MeasuresOnceAndThenRepeatsItsPlan) {
  const Tuned first = tune_for(kAmpleTime);
  EXPECT_EQ(first.untimed, 0);
  EXPECT_TRUE(computes(first.plan, backend, graph));
  EXPECT_TRUE(std::ranges::is_sorted(progress));
  EXPECT_EQ(progress.front(), 0);
  EXPECT_EQ(progress.back(), 1);

  const Measurements known = measurements;
  ASSERT_FALSE(known.empty());
  EXPECT_EQ(listing(tune_for(kAmpleTime).plan.program), listing(first.plan.program));
  EXPECT_EQ(measurements, known);
}

TEST_F(Tuner, TakesADifferenceWithinTheNoiseForNone) {
  fill_measurements(1.01);
  const Measurements known = measurements;
  EXPECT_EQ(listing(tune_for(kAmpleTime).plan.program), listing(untuned));
  EXPECT_EQ(measurements, known);
}

TEST_F(Tuner, FollowsItsMeasurementsOnlyIfThatPlanWinsTheRace) {
  fill_measurements(10);
  EXPECT_EQ(listing(tune_for(kNoTime).plan.program), listing(untuned));
  tune_for(kAmpleTime);
  const auto race = measurements.lower_bound("race");
  ASSERT_NE(race, measurements.end());

  race->second = 1.1;
  EXPECT_EQ(listing(tune_for(kNoTime).plan.program), listing(untuned));
  race->second = 0.9;
  const Plan plan = tune_for(kNoTime).plan;
  EXPECT_NE(listing(plan.program), listing(untuned));
  EXPECT_TRUE(computes(plan, backend, graph));
}

TEST_F(Tuner, StopsWhenTheProgressHandlerThrows) {
  const TuneOptions options{kAmpleTime, [](double share) { require(share == 0, "stopped"); }};
  EXPECT_TRUE(is_refused("stopped", [&] { tune(graph, backend, {}, options, measurements); }));
}

}  // namespace
}  // namespace edgewise::testing
