
#include <gtest/gtest.h>

#include <map>

#include "graph/interpret.h"
#include "support/random_graph.h"

namespace edgewise::testing {
namespace {

constexpr uint64_t kGraphs = 300;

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
  for (uint64_t seed = 0; seed < kGraphs; ++seed) {
    Graph graph = random_graph(seed);
    const std::vector<Tensor> inputs = random_inputs(graph, seed);
    const std::vector<Tensor> expected = interpret(graph, inputs);
    for (const Pass& pass : canonical_passes()) {
      const std::string before = to_string(graph);
      SCOPED_TRACE(fmt::format("seed {}, pass {}, on\n{}", seed, pass.name, before));
      graph = pass.run(std::move(graph));
      if (to_string(graph) == before) continue;
      ASSERT_NO_FATAL_FAILURE(expect_results(graph, inputs, expected));
    }
  }
}

TEST(Pipeline, HasNoPassThatReliesOnAnEarlierOne) {
  for (uint64_t seed = kGraphs; seed < 2 * kGraphs; ++seed) {
    const Graph graph = random_graph(seed);
    const std::vector<Tensor> inputs = random_inputs(graph, seed);
    const std::vector<Tensor> expected = interpret(graph, inputs);
    const Pass& pass = canonical_passes()[seed % canonical_passes().size()];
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
      ASSERT_FALSE(node.sources.empty()) << "seed " << seed << ", " << node.op;
    }
  }
}

// The tests above say nothing about a rule that the random graphs never trigger.
TEST(Pipeline, IsExercisedByTheRandomGraphs) {
  std::map<std::string, int> seen;
  for (uint64_t seed = 0; seed < kGraphs; ++seed) {
    for (const Node& node : optimized(random_graph(seed)).nodes) {
      ++seen[node.op];
      if (node.op.activation()) ++seen[node.op + " with activation"];
      if (node.inputs.size() == 4) ++seen[node.op + " with addend"];
    }
  }
  for (const char* kind :
       {Op::kAttention, "Attention with addend", Op::kAveragePool, Op::kConcat,
        "Conv with activation", "Conv with addend", Op::kGelu, Op::kHardSwish, Op::kLayerNorm,
        "Linear with activation", "Linear with addend", Op::kMatMul, Op::kMaxPool, Op::kReduceMean,
        Op::kResize, Op::kSilu, Op::kSoftmax}) {
    EXPECT_GE(seen[kind], 3) << kind;
  }
}

}  // namespace
}  // namespace edgewise::testing
