#include "quantize/sites.h"

#include <cmath>

#include "ops/pool.h"
#include "ops/rows.h"
#include "quantize/channel_groups.h"
#include "support/graph_test.h"

namespace edgewise::quant {
namespace {

using ::testing::ElementsAre;

class SitesTest : public testing::GraphTest {
 protected:
  Sites sites_for(const std::vector<ValueId>& outputs) {
    for (const ValueId y : outputs) graph.outputs.push_back({fmt::format("y{}", y), y});
    return find_sites(graph);
  }

  static std::vector<ValueId> values(const Sites& sites) {
    std::vector<ValueId> result(sites.sites.size());
    std::ranges::transform(sites.sites, result.begin(), &Site::value);
    return result;
  }
};

TEST_F(SitesTest, WhatLiesBetweenLayersIsStored) {
  const ValueId x = input({1, 4, 8, 8}), a = conv(x, 4, 1);
  const ValueId pooled = b.add(ops::Pool{Op::kMaxPool, {2, 2}}, {a});
  const Sites sites = sites_for({conv(pooled, 4, 3)});
  EXPECT_THAT(values(sites), ElementsAre(x, a, pooled));
  EXPECT_FALSE(sites.stored(x));
  EXPECT_TRUE(sites.sites[1].shares_scale);
  EXPECT_EQ(sites.sites[1].next, sites.stored(pooled));
}

TEST_F(SitesTest, AnOutputThatALayerReadsStaysFloat) {
  const ValueId a = conv(input({1, 4, 8, 8}), 4, 1);
  const Sites sites = sites_for({a, conv(a, 4, 3)});
  EXPECT_TRUE(sites.by_value.contains(a));
  EXPECT_FALSE(sites.stored(a));
}

TEST_F(SitesTest, ATransformersResidualStreamStaysFloat) {
  const auto normalize = [&](ValueId x) {
    return b.add(ops::LayerNorm{1e-5}, {x, weights({8}), weights({8})});
  };
  const ValueId x = input({5, 8}), first = normalize(x);
  const ValueId second = normalize(b.add(Op::kAdd, {x, linear(first, 8)}));
  EXPECT_THAT(values(sites_for({linear(second, 8)})), ElementsAre(first, second));
}

TEST_F(SitesTest, ChannelsThatAReaderRegroupsGetNoFactors) {
  const ValueId a = conv(input({1, 4, 6, 6}), 4, 1), c = conv(a, 4, 1);
  const Sites sites = sites_for({linear(b.reshape(c, {36, 4}), 3)});
  std::vector<ValueId> scalable;
  for (const ChannelGroup& group : find_channel_groups(graph, sites)) {
    scalable.push_back(sites.sites[group.members[0].site].value);
  }
  EXPECT_THAT(scalable, ElementsAre(graph.inputs[0].value, a));
}

}  // namespace
}  // namespace edgewise::quant
