#include <gtest/gtest.h>

#include <map>

#include "support/interpret.h"
#include "support/random_graph.h"

namespace edgewise::testing {
namespace {

constexpr uint64_t kGraphs = 300;

std::vector<Pass> all_passes() {
  std::vector<Pass> passes(canonical_passes().begin(), canonical_passes().end());
  passes.insert(passes.end(), kernel_passes().begin(), kernel_passes().end());
  return passes;
}

void expect_results(const Graph& graph, std::span<const Tensor> inputs,
                    std::span<const Tensor> expected) {
  verify(graph);
  const std::vector<Tensor> actual = interpret(graph, inputs);
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    ASSERT_TRUE(close(actual[i], expected[i], 2e-5)) << "output " << i << '\n' << to_string(graph);
  }
}

TEST(Pipeline, KeepsTheResultsOfRandomGraphsAfterEveryPass) {
  const std::vector<Pass> passes = all_passes();
  for (uint64_t seed = 0; seed < kGraphs; ++seed) {
    Graph graph = random_graph(seed);
    const std::vector<Tensor> inputs = random_inputs(graph, seed);
    const std::vector<Tensor> expected = interpret(graph, inputs);
    for (const Pass& pass : passes) {
      const std::string before = to_string(graph);
      SCOPED_TRACE(fmt::format("seed {}, pass {}, on\n{}", seed, pass.name, before));
      graph = pass.run(std::move(graph));
      if (to_string(graph) == before) continue;
      ASSERT_NO_FATAL_FAILURE(expect_results(graph, inputs, expected));
    }
  }
}

TEST(Pipeline, HasNoPassThatReliesOnAnEarlierOne) {
  const std::vector<Pass> passes = all_passes();
  for (uint64_t seed = kGraphs; seed < 2 * kGraphs; ++seed) {
    const Graph graph = random_graph(seed);
    const std::vector<Tensor> inputs = random_inputs(graph, seed);
    const std::vector<Tensor> expected = interpret(graph, inputs);
    const Pass& pass = passes[seed % passes.size()];
    SCOPED_TRACE(fmt::format("seed {}, pass {}, on\n{}", seed, pass.name, to_string(graph)));
    ASSERT_NO_FATAL_FAILURE(expect_results(pass.run(graph), inputs, expected));
  }
}

TEST(Pipeline, AcceptsItsOwnResult) {
  for (uint64_t seed = 2 * kGraphs; seed < 3 * kGraphs; ++seed) {
    const Graph graph = random_graph(seed);
    const std::vector<Tensor> inputs = random_inputs(graph, seed);
    SCOPED_TRACE(fmt::format("seed {}, on\n{}", seed, to_string(graph)));
    ASSERT_NO_FATAL_FAILURE(
        expect_results(optimized(optimized(graph)), inputs, interpret(graph, inputs)));
  }
}

TEST(Pipeline, LeavesEveryNodeWithASourceName) {
  for (uint64_t seed = 0; seed < kGraphs; ++seed) {
    for (const Node& node : optimized(random_graph(seed)).nodes) {
      ASSERT_FALSE(node.sources.empty()) << "seed " << seed << ", " << node.op.name();
    }
  }
}

// The tests above say nothing about a rule that the random graphs never trigger.
TEST(Pipeline, IsExercisedByTheRandomGraphs) {
  std::map<std::string, int> seen;
  for (uint64_t seed = 0; seed < kGraphs; ++seed) {
    for (const Node& node : optimized(random_graph(seed)).nodes) {
      const std::string name(node.op.name());
      ++seen[name];
      if (node.op.activation()) ++seen[name + " with activation"];
      if (node.inputs.size() == 4) ++seen[name + " with addend"];
    }
  }
  for (const char* kind :
       {"Attention", "Attention with addend", "AveragePool", "Concat", "Conv with activation",
        "Conv with addend", "Gelu", "HardSwish", "LayerNorm", "Linear with activation",
        "Linear with addend", "MatMul", "MaxPool", "ReduceMean", "Resize", "Silu", "Softmax"}) {
    EXPECT_GE(seen[kind], 3) << kind;
  }
}

}  // namespace
}  // namespace edgewise::testing
