#include "plan/tuner.h"

#include "base/checksum.h"
#include "exec/local_measurer.h"
#include "formats/data/file_testing.h"
#include "plan/tiling.h"
#include "support/networks.h"
#include "support/programs.h"

namespace edgewise::testing {
namespace {

constexpr double kNoTime = 1e-12, kAmpleTime = 600;

class Tuner : public ::testing::Test {
 protected:
  Tuned tune_for(double seconds) {
    return tune_with(
        {measurer, measurements, seconds, [&](double share) { progress.push_back(share); }});
  }
  Tuned tune_with(const Tuning& tuning) const {
    const auto make = [&](const PlanOptions& options) {
      return make_plan(graph, backend, options);
    };
    return tune(make, {}, tuning);
  }

  /// Files the modelled time of every candidate, times `factor` for those of the untuned plan.
  void fill_measurements(double factor) {
    const Graph chained = with_chains(graph, backend).value_or(graph);
    for (const Unit& unit : find_units(chained, backend, {}).list) {
      for (const Candidate& candidate : unit.candidates) {
        const Step& step = candidate.step;
        const bool chosen = std::ranges::count(untuned.steps, step.key, &Step::key) > 0;
        measurements[to_hex(step.key)] = step.nanoseconds * (chosen ? factor : 1);
        measurements["blocking " + to_hex(step.key)] = 1;
      }
    }
  }

  const Backend& backend = portable_backend();
  const Graph graph = residual_network(1);
  const Program untuned = make_plan(graph, backend).program;
  LocalMeasurer measurer{&backend, {}};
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

/// A machine on which each step is ten times as slow as modelled, if the untuned plan has it.
class OtherMachine final : public Measurer {
 public:
  explicit OtherMachine(const Program& untuned) : untuned_(untuned) {}

  bool has(std::string_view /*runtime*/) const override { return true; }
  int cpus() const override { return 7; }
  std::vector<double> time_steps(std::span<const Step> steps, const Target& /*target*/,
                                 int64_t /*weight_bytes*/, double /*milliseconds*/) override {
    std::vector<double> times;
    for (const Step& step : steps) {
      const bool is_untuned = std::ranges::count(untuned_.steps, step.key, &Step::key) > 0;
      times.push_back(step.nanoseconds * (is_untuned ? 10 : 1));
    }
    return times;
  }
  std::optional<double> time_ratio(const Program& /*a*/, const Program& /*b*/, int threads,
                                   double /*milliseconds*/) override {
    raced_on.push_back(threads);
    return 0.5;
  }

  /// Blocks of half the size are the fastest, though larger ones win on one thread.
  std::vector<std::vector<double>> profile(std::span<const Program> programs, int threads,
                                           double /*milliseconds*/) override {
    std::vector<std::vector<double>> times;
    for (const Program& program : programs) {
      std::vector<double>& own = times.emplace_back();
      for (const Step& step : program.steps) {
        const double with_larger = threads == 1 ? 0.1 : 1.1;
        own.push_back(step.hints.blocking > 0 ? with_larger : step.hints.blocking == -1 ? 0.9 : 1);
      }
    }
    return times;
  }

  std::vector<int> raced_on;

 private:
  const Program& untuned_;
};

TEST_F(Tuner, TakesAllItsTimesFromItsMeasurer) {
  OtherMachine machine(untuned);
  EXPECT_NE(listing(tune_with({machine, measurements, kAmpleTime}).plan.program), listing(untuned));
  EXPECT_EQ(machine.raced_on, (std::vector{1, 7}));
}

TEST_F(Tuner, ChoosesABlockingThatLosesOnNoNumberOfThreads) {
  OtherMachine machine(untuned);
  const Plan plan = tune_with({machine, measurements, kAmpleTime}).plan;
  for (const Step& step : plan.program.steps) {
    EXPECT_EQ(step.hints.blocking, step.op.is(Op::kLinear, Op::kConv, Op::kChain) ? -1 : 0);
  }
  EXPECT_TRUE(computes(plan, backend, graph));
  EXPECT_EQ(listing(tune_for(kNoTime).plan.program), listing(plan.program));
}

TEST_F(Tuner, StopsWhenTheProgressHandlerThrows) {
  const Tuning tuning{measurer, measurements, kAmpleTime,
                      [](double share) { require(share == 0, "stopped"); }};
  EXPECT_TRUE(is_refused("stopped", [&] { tune_with(tuning); }));
}

}  // namespace
}  // namespace edgewise::testing
