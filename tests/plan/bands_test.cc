#include "plan/tiling.h"

#include "ops/pool.h"
#include "support/dice.h"
#include "support/graph_test.h"
#include "support/networks.h"
#include "support/programs.h"

namespace edgewise::testing {
namespace {

class Bands : public GraphTest {
 protected:
  /// Checks the banded graph, and gives its arena as a share of the plain one's.
  static double arena_share(const Graph& model, int64_t largest_bytes) {
    const Graph banded = in_bands(model, largest_bytes);
    verify(without_dead_code(banded));
    const Plan plan = make_plan(banded, portable_backend());
    EXPECT_TRUE(computes(plan, portable_backend(), model)) << to_string(model);
    const int64_t before = make_plan(model, portable_backend()).program.arena_bytes;
    return static_cast<double>(plan.program.arena_bytes + 1) / static_cast<double>(before + 1);
  }
};

TEST_F(Bands, KeepTheResultsOfRandomGraphs) {
  int changed = 0;
  for (uint64_t seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Graph model = seed % 10 == 0 ? residual_network(seed, 1 + static_cast<int64_t>(seed % 3))
                                       : optimized(random_graph(seed));
    const int64_t largest_bytes = 16 << seed % 6;
    changed += in_bands(model, largest_bytes).nodes.size() > model.nodes.size() ? 1 : 0;
    arena_share(model, largest_bytes);
  }
  EXPECT_GT(changed, 50);
}

TEST_F(Bands, KeepTheResultsOfAnyWindow) {
  for (uint64_t seed = 0; seed < 60 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const auto window = [&](int64_t most_pad) -> Geometry {
      return {{dice.between(1, 3), 1},
              {dice.between(1, 2), 1},
              {dice.between(0, most_pad), 1, dice.between(0, most_pad), 1}};
    };
    graph = {};
    const ops::Pool pool{dice.pick({Op::kMaxPool, Op::kAveragePool}),
                         {dice.between(2, 3), 2},
                         window(1),
                         dice.one_in(2),
                         dice.one_in(2)};
    const ValueId x =
        conv(input({1, 2, dice.between(40, 50), 4}), 4, dice.between(1, 3), window(4));
    const ValueId pooled = b.add(pool, {x});
    graph.outputs = {{"y", conv(pooled, 1, 2, window(1))}};
    arena_share(optimized(graph), 128);
  }
}

TEST_F(Bands, ShrinkTheArenaOfOneImage) {
  const Geometry padded = {.pads = Sizes(4, 1)};
  const ValueId x = conv(input({1, 2, 64, 8}), 2, 3, padded);
  const ValueId wide = relu(conv(x, 32, 1));
  const ValueId joined = b.concat({conv(wide, 16, 3, padded), conv(wide, 16, 1)}, 1);
  graph.outputs = {{"y", b.add(Op::kAdd, {conv(relu(joined), 2, 1), x})}};
  EXPECT_LT(arena_share(optimized(graph), 8192), 0.25);
}

TEST_F(Bands, ShrinkTheArenaOfABatch) {
  graph.outputs = {{"y", linear(relu(linear(input({64, 4}), 256)), 4)}};
  EXPECT_LT(arena_share(optimized(graph), 4096), 0.1);
}

}  // namespace
}  // namespace edgewise::testing
