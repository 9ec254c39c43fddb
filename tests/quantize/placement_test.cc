#include "quantize/placement.h"

#include <cmath>

#include "ops/pool.h"
#include "ops/rows.h"
#include "quantize/equalization.h"
#include "support/graph_test.h"

namespace edgewise::quant {
namespace {

using ::testing::ElementsAre;

class PlacementTest : public testing::GraphTest {
 protected:
  Placement placement_for(const std::vector<ValueId>& outputs) {
    for (const ValueId y : outputs) graph.outputs.push_back({fmt::format("y{}", y), y});
    return place_qdq(graph, limits);
  }

  static std::vector<ValueId> values(const Placement& placement) {
    std::vector<ValueId> result(placement.points.size());
    std::ranges::transform(placement.points, result.begin(), &QdqPoint::value);
    return result;
  }

  Limits limits;
};

TEST_F(PlacementTest, WhatLiesBetweenLayersIsStored) {
  const ValueId x = input({1, 4, 8, 8}), a = conv(x, 4, 1);
  const ValueId pooled = b.add(ops::Pool{Op::kMaxPool, {2, 2}}, {a});
  const Placement placement = placement_for({conv(pooled, 4, 3)});
  EXPECT_THAT(values(placement), ElementsAre(x, a, pooled));
  EXPECT_FALSE(placement.stored(x));
  EXPECT_TRUE(placement.points[1].shares_scale);
  EXPECT_EQ(placement.points[1].next, placement.stored(pooled));
}

TEST_F(PlacementTest, AnOutputThatALayerReadsStaysFloat) {
  const ValueId a = conv(input({1, 4, 8, 8}), 4, 1);
  const Placement placement = placement_for({a, conv(a, 4, 3)});
  EXPECT_TRUE(placement.point_of.contains(a));
  EXPECT_FALSE(placement.stored(a));
}

TEST_F(PlacementTest, OnlyLayersReadWhatIsInsertedAtAPointThatIsNotStored) {
  const ValueId a = conv(input({1, 4, 8, 8}), 4, 1), y = conv(a, 4, 3), z = conv(a, 2, 1);
  const Graph rebuilt = placement_for({a, y, z}).rebuild(
      [](Builder&, const Node&, Node&) {},
      [](Builder& builder, ValueId x, size_t) { return builder.add(Op::kAbs, {x}); });
  verify(rebuilt);
  EXPECT_EQ(rebuilt.outputs[0].value, a);
  const ValueId inserted = rebuilt.producer(y)->inputs[0];
  EXPECT_EQ(rebuilt.producer(z)->inputs[0], inserted);
  EXPECT_THAT(rebuilt.producer(inserted, Op::kAbs)->inputs, ElementsAre(a));
}

TEST_F(PlacementTest, ATransformersResidualStreamStaysFloat) {
  const auto normalize = [&](ValueId x) {
    return b.add(ops::LayerNorm{1e-5}, {x, weights({8}), weights({8})});
  };
  const ValueId x = input({5, 8}), first = normalize(x);
  const ValueId second = normalize(b.add(Op::kAdd, {x, linear(first, 8)}));
  EXPECT_THAT(values(placement_for({linear(second, 8)})), ElementsAre(first, second));
}

TEST_F(PlacementTest, ChannelsThatAReaderRegroupsGetNoFactors) {
  const ValueId a = conv(input({1, 4, 6, 6}), 4, 1), c = conv(a, 4, 1);
  const Placement placement = placement_for({linear(b.reshape(c, {36, 4}), 3)});
  std::vector<ValueId> scalable;
  for (const ChannelGroup& group : find_channel_groups(placement)) {
    scalable.push_back(placement.points[group[0].point].value);
  }
  EXPECT_THAT(scalable, ElementsAre(graph.inputs[0].value, a));
}

}  // namespace
}  // namespace edgewise::quant
