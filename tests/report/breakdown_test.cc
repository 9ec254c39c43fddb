#include "report/breakdown.h"

#include <gtest/gtest.h>

#include "report/profiles.h"

namespace edgewise {
namespace {

/// 10 GMAC/s, 100 GB/s from cache and 10 GB/s from memory.
Profile on_threads(int64_t threads) { return {.threads = threads, .machine = {"", 10, 100, 10}}; }

TEST(Breakdown, GivesEachKindOfTimeItsLine) {
  const PlanProfile runs = runs_of({{step_of("Quantize", "q"), 1},
                                    {step_of("Conv", "c"), 8},
                                    {step_of("Copy", "t"), 4},
                                    {step_of("Dequantize", "d"), 2}},
                                   0.5);
  const Breakdown times = break_down(on_threads(1), runs);
  std::vector<double> means;
  means.reserve(times.lines.size());
  for (const LineTimes& line : times.lines) means.push_back(line.ms.mean);
  EXPECT_EQ(means, (std::vector<double>{8, 4, 3, 0.5}));
  EXPECT_EQ(times.lines[2].steps, 2U);
  EXPECT_EQ(times.total_ms.mean, 15.5);
}

TEST(Breakdown, DoesNotLetErrorsOfTheCostModelCancel) {
  PlanProfile runs = runs_of({{step_of("Conv", "a"), 2}, {step_of("Conv", "b"), 2}});
  runs.plan.steps[0].modelled_ms = 2;
  runs.plan.steps[1].modelled_ms = 6;
  const CostModelError error = break_down(on_threads(2), runs).cost_model;
  EXPECT_EQ(error.modelled_ms, error.measured_ms);
  EXPECT_EQ(error.step_error, 0.5);
}

TEST(Roof, RisesWithTheThreads) {
  const PlanProfile runs = runs_of({{step_of("Conv", "c", 20'000'000, 1000), 4}});
  EXPECT_EQ(break_down(on_threads(1), runs).steps[0].of_roof, 0.5);
  EXPECT_EQ(break_down(on_threads(2), runs).steps[0].of_roof, 0.25);
  EXPECT_EQ(break_down(on_threads(1), runs).steps[0].bound, "compute");
}

TEST(Roof, TakesWeightsFromMemoryOnceTheModelOverflowsTheCache) {
  PlanProfile runs = runs_of({{step_of("Linear", "l", 1000, 11'000'000), 1}});
  runs.plan.buffers = {{.bytes = 1'000'000}};
  const StepTimes warm = break_down(on_threads(1), runs).steps[0];
  EXPECT_EQ(warm.bound, "cache");
  EXPECT_DOUBLE_EQ(warm.floor_ms, 0.11);

  runs.plan.weight_bytes = 100'000'000;
  const StepTimes cold = break_down(on_threads(1), runs).steps[0];
  EXPECT_EQ(cold.bound, "memory");
  EXPECT_DOUBLE_EQ(cold.floor_ms, 1.01);
}

}  // namespace
}  // namespace edgewise
