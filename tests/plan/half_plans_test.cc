// Plans for a CPU that may multiply in 16 bits.
#include "support/graph_test.h"
#include "support/half_backends.h"
#include "support/interpret.h"
#include "support/networks.h"
#include "support/programs.h"

namespace edgewise::testing {
namespace {

int64_t count_half_steps(const Program& program, const Backend& backend) {
  return std::ranges::count_if(program.steps,
                               [&](const Step& step) { return !backend.precision(step).empty(); });
}

/// Whatever the cost model thinks of a made-up processor.
Repricing favouring_halves(const Backend& backend) {
  return [&](std::vector<Unit>& units) {
    for (Unit& unit : units) {
      for (Candidate& candidate : unit.candidates) {
        if (!backend.precision(candidate.step).empty()) candidate.step.nanoseconds /= 100;
      }
    }
  };
}

using HalfPlans = GraphTest;

TEST_F(HalfPlans, StayCloseToTheReference) {
  for (const Backend& backend : half_backends()) {
    for (const Graph& model : {residual_network(1), residual_network(2, 3), mobile_network(1)}) {
      const Program program =
          with_packed_weights(make_plan(model, backend, {.reprice = favouring_halves(backend)}));
      EXPECT_GT(count_half_steps(program, backend), 1);
      const std::vector<Tensor> inputs = random_inputs(model, 1);
      const std::vector<Tensor> outputs = execute(program, backend, inputs);
      EXPECT_TRUE(all_close(outputs, interpret(model, inputs), 0.03)) << listing(program);
      EXPECT_TRUE(execute(program, backend, inputs, 3) == outputs);
    }
  }
}

TEST_F(HalfPlans, KeepALayerThatMayOverflowInFloat32) {
  graph.outputs = {{"deep", linear(input({8, 1024}), 16)}, {"shallow", linear(input({8, 32}), 16)}};
  for (const Backend& backend : half_backends()) {
    const Plan plan = make_plan(graph, backend, {.reprice = favouring_halves(backend)});
    EXPECT_EQ(count_half_steps(plan.program, backend), 1);
    const std::vector<Tensor> inputs = random_inputs(graph, 1);
    EXPECT_TRUE(close(execute(with_packed_weights(plan), backend, inputs)[0],
                      interpret(graph, inputs)[0], 1e-4));
  }
}

TEST_F(HalfPlans, NeedBothThePermissionAndTheType) {
  graph.outputs = {{"y", linear(input({256, 64}), 256)}};
  const auto precision = [&](std::string_view cpu, CpuPrecision allowed) {
    const cpu::CpuBackend backend(cpu::find_isa(cpu), allowed);
    return backend.precision(make_plan(graph, backend).program.steps.at(0));
  };
  using enum CpuPrecision;
  EXPECT_EQ(precision("neon-i8mm", kFloat32), "");
  EXPECT_EQ(precision("neon-i8mm", kFast), "float16");
  EXPECT_EQ(precision("neon-i8mm", kBfloat16), "bfloat16");
  EXPECT_EQ(precision("neon-dotprod", kBfloat16), "");
  EXPECT_EQ(precision("neon", kFast), "");
  EXPECT_EQ(precision("avx512-bf16", kFast), "bfloat16");
  EXPECT_EQ(precision("avx512-bf16", kFloat16), "");
  EXPECT_EQ(precision("avx512-vnni", kFast), "");
}

}  // namespace
}  // namespace edgewise::testing
