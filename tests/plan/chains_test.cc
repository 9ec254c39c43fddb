#include "plan/tiling.h"

#include "support/interpret.h"
#include "support/networks.h"
#include "support/programs.h"
#include "support/random_graph.h"

namespace edgewise::testing {
namespace {

int64_t count_chains(const Graph& graph) {
  return std::ranges::count(graph.nodes, Op::kChain, &Node::op);
}

TEST(Chains, LeaveTheResultsOfRandomNetworksUnchanged) {
  int64_t chains = 0;
  for (uint64_t seed = 0; seed < 30; ++seed) {
    const Graph graph = mobile_network(seed);
    const Backend& backend = runnable_backends()[seed % runnable_backends().size()];
    const std::optional<Graph> chained = with_chains(graph, backend);
    if (!chained) continue;
    chains += count_chains(*chained);
    const std::vector<Tensor> inputs = random_inputs(graph, seed),
                              expected = interpret(graph, inputs);
    ASSERT_TRUE(all_close(interpret(*chained, inputs), expected, 0)) << "seed " << seed;
    const Program program =
        with_packed_weights(make_plan(graph, backend, {.reprice = random_prices(seed)}));
    EXPECT_EQ(std::ranges::count(program.steps, Op::kChain, &Step::op), count_chains(*chained));
    ASSERT_TRUE(all_close(execute(program, backend, inputs, 3), expected, 2e-4))
        << listing(program);
  }
  EXPECT_GT(chains, 20);
}

TEST(Chains, KeepATensorThatHasAnotherReader) {
  Graph graph = mobile_network(0);
  ASSERT_TRUE(with_chains(graph, portable_backend()));
  for (const Node& node : graph.nodes) graph.outputs.push_back({"also", node.outputs[0]});
  EXPECT_FALSE(with_chains(graph, portable_backend()));
}

TEST(Chains, AreNotMadeOfAModelAsWritten) {
  const Plan plan = make_plan(mobile_network(0), portable_backend(), {.as_written = true});
  EXPECT_EQ(std::ranges::count(plan.program.steps, Op::kChain, &Step::op), 0);
}

}  // namespace
}  // namespace edgewise::testing
