#include "plan/units.h"

#include <gtest/gtest.h>

#include <cmath>
#include <map>

#include "graph/builder.h"
#include "plan/tiling.h"
#include "support/networks.h"
#include "support/programs.h"

namespace edgewise::testing {
namespace {

/// For a Linear whose input has been through `activation`, and whose last weight is `weight`.
double zeros_after(const Activation& activation, float weight) {
  Graph graph;
  Builder b(graph);
  const ValueId x = b.activate(graph.add_input("x", {DType::kFloat32, {4, 3}}), activation);
  const Tensor weights =
      Tensor::of_floats({1, 2, 3}, std::array{1.0F, 2.0F, 3.0F, 4.0F, 5.0F, weight});
  const ValueId y =
      b.add(Op::kLinear, {x, b.constant(weights), b.constant(Tensor({DType::kFloat32, {2}}))});
  return skippable_zeros(graph, *graph.producer(y));
}

TEST(Zeros, AreExpectedOnlyAfterARectifier) {
  EXPECT_EQ(zeros_after({Op::kClip, 0, HUGE_VAL}, 1), 0.5);
  EXPECT_EQ(zeros_after({Op::kClip, 0, 6}, 1), 0.5);
  EXPECT_EQ(zeros_after({Op::kClip, -1, 1}, 1), 0);
  EXPECT_EQ(zeros_after({Op::kSilu, 1}, 1), 0);
  EXPECT_EQ(zeros_after({}, 1), 0);
}

TEST(Zeros, AreTheSameAfterAChainAsAfterItsParts) {
  const auto all_zeros = [](const Graph& graph) {
    std::map<ValueId, double> zeros;
    for (const Node& node : graph.nodes) {
      if (node.op.is(Op::kLinear, Op::kConv)) zeros[node.outputs[0]] = skippable_zeros(graph, node);
    }
    return zeros;
  };
  int64_t after_pools = 0;
  for (uint64_t seed = 0; seed < 30; ++seed) {
    const Graph graph = mobile_network(seed);
    const std::optional<Graph> chained = with_chains(graph, portable_backend());
    if (!chained) continue;
    const std::map<ValueId, double> apart = all_zeros(graph);
    const bool chains_all_pools = std::ranges::count(chained->nodes, Op::kMaxPool, &Node::op) == 0;
    for (const auto& [output, zeros] : all_zeros(*chained)) {
      EXPECT_EQ(zeros, apart.at(output)) << "seed " << seed;
      after_pools += static_cast<int64_t>(chains_all_pools && zeros == 0.25);
    }
  }
  EXPECT_GT(after_pools, 0);
}

TEST(Zeros, AreNotSkippedWhereTheyWouldMakeANan) {
  for (const float weight : {INFINITY, -INFINITY, NAN}) {
    EXPECT_EQ(zeros_after({Op::kClip, 0, HUGE_VAL}, weight), 0);
  }
}

}  // namespace
}  // namespace edgewise::testing
