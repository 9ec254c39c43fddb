#include "support/graph_test.h"

namespace edgewise::testing {
namespace {

using Share = GraphTest;

TEST_F(Share, GrowsTheConcatOfADenseBlockOnePartAtATime) {
  std::vector<ValueId> features = {input({1, 2, 3, 3})};
  while (features.size() < 5) {
    features.push_back(conv(b.concat(features, 1), 2, 3, {.pads = {1, 1, 1, 1}}));
  }
  ASSERT_EQ(steps({b.concat(features, 1)}), "Conv Concat Conv Concat Conv Concat Conv Concat");
  for (const Node& node : canonical.nodes) {
    EXPECT_EQ(node.inputs.size(), node.op == Op::kConcat ? 2U : 3U);
  }
}

TEST_F(Share, ExtendsNoConcatAlongAnotherAxis) {
  const ValueId x = input({2, 2}), y = input({2, 2}), z = input({2, 2});
  ASSERT_EQ(steps({b.concat({x, y}, 0), b.concat({x, y, z}, 1)}), "Concat Concat");
  EXPECT_EQ(canonical.nodes[1].inputs.size(), 3U);
}

}  // namespace
}  // namespace edgewise::testing
