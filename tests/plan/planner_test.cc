#include "plan/planner.h"

#include "ops/pool.h"
#include "support/graph_test.h"
#include "support/networks.h"
#include "support/programs.h"

namespace edgewise::testing {
namespace {

class RandomGraphs : public ::testing::TestWithParam<int> {};

TEST_P(RandomGraphs, ArePlannedToComputeWhatTheReferenceDoes) {
  constexpr int kSeeds = 50;
  for (int seed = GetParam() * kSeeds; seed < (GetParam() + 1) * kSeeds; ++seed) {
    const Graph written = random_graph(seed), canonical = optimized(written);
    const std::vector<Tensor> inputs = random_inputs(written, seed);
    const std::vector<Tensor> expected = interpret(written, inputs);
    for (const Backend& backend : runnable_backends()) {
      const Repricing odd = random_prices(seed + backend.target().cpu.size());
      for (const Plan& plan :
           {make_plan(canonical, backend), make_plan(canonical, backend, {.reprice = odd}),
            make_plan(written, backend, {.as_written = true}),
            make_plan(written, backend, {.reprice = odd})}) {
        const Program program = with_packed_weights(plan);
        const std::vector<Tensor> alone = execute(program, backend, inputs);
        const auto story = [&] {
          return fmt::format("seed {}, {}\n{}", seed, program.target.cpu, listing(program));
        };
        ASSERT_TRUE(all_close(alone, expected, 2e-4)) << story();
        ASSERT_TRUE(execute(program, backend, inputs, 3) == alone) << story();
        ASSERT_GE(program.arena_bytes, program.peak_live_bytes) << story();
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Planner, RandomGraphs, ::testing::Range(0, 4));

class Planner : public GraphTest {
 protected:
  /// Plans the graph as it stands, and checks the results.
  Program plan(const std::vector<ValueId>& outputs, const PlanOptions& options = {}) {
    graph.outputs.clear();
    for (const ValueId y : outputs) {
      graph.outputs.push_back({fmt::format("y{}", graph.outputs.size()), y});
    }
    const Graph live = without_dead_code(graph);
    const Plan made = make_plan(live, portable_backend(), options);
    EXPECT_TRUE(computes(made, portable_backend(), live));
    return with_packed_weights(made);
  }

  ValueId pool(ValueId x, OpKind op, int64_t size) {
    return b.add(ops::Pool{op, {size, size}}, {x});
  }
  ValueId to_nhwc(ValueId x) { return b.transpose(x, {0, 2, 3, 1}); }
};

TEST_F(Planner, ConvertsATensorOnceForAllItsReaders) {
  const ValueId x = input({1, 16, 12, 12});
  const Program program =
      plan({to_nhwc(pool(x, Op::kMaxPool, 2)), to_nhwc(pool(x, Op::kMaxPool, 3)),
            to_nhwc(pool(x, Op::kAveragePool, 2))});
  EXPECT_EQ(count_copies(program), 1) << listing(program);
}

TEST_F(Planner, LetsProducersWriteIntoNestedConcats) {
  const ValueId x = input({12, 16});
  const ValueId inner = b.concat({linear(x, 5), linear(x, 16)}, 1);
  const Program program = plan({linear(b.concat({linear(x, 3), inner}, 1), 4)});
  EXPECT_EQ(program.steps.size(), 4) << listing(program);
  EXPECT_EQ(program.buffers.size(), 1);
}

TEST_F(Planner, LetsProducersWriteIntoOutputs) {
  const ValueId first = linear(input({12, 16}), 8);
  const Program program = plan({first, b.concat({linear(first, 5), relu(first)}, 1)});
  EXPECT_EQ(count_copies(program), 0) << listing(program);
  EXPECT_EQ(program.arena_bytes, 0);
}

TEST_F(Planner, CopiesOutputsThatNoStepCanWrite) {
  const ValueId x = input({3, 4}), y = relu(x);
  EXPECT_EQ(count_copies(plan({x, weights({5}), y, y, weights({0, 2})})), 3);
}

TEST_F(Planner, WorksInPlaceAlongAChain) {
  ValueId x = input({16, 16});
  for (OpKind op : {Op::kTanh, Op::kAbs, Op::kSoftmax, Op::kExp, Op::kSin}) x = b.add(op, {x});
  EXPECT_EQ(plan({x}).arena_bytes, b.type(x).bytes());
}

TEST_F(Planner, AddsAResidualInPlace) {
  const ValueId x = input({16, 16});
  const ValueId sum = b.add(Op::kLinear, {x, weights({1, 16, 16}), weights({16}), linear(x, 16)});
  EXPECT_EQ(plan({linear(sum, 4)}).arena_bytes, b.type(x).bytes());
}

TEST_F(Planner, OverwritesNothingThatIsStillToBeRead) {
  const ValueId x = linear(input({16, 16}), 16);
  const ValueId own_residual = b.add(Op::kLinear, {x, weights({1, 16, 16}), weights({16}), x});
  EXPECT_EQ(plan({linear(own_residual, 4)}).arena_bytes, 2 * b.type(x).bytes());
  EXPECT_EQ(plan({linear(b.add(Op::kSub, {relu(x), x}), 4)}).arena_bytes, 2 * b.type(x).bytes());
  EXPECT_EQ(plan({linear(b.add(Op::kSub, {x, b.transpose(x, {1, 0})}), 4)}).arena_bytes,
            2 * b.type(x).bytes());
}

TEST_F(Planner, ReadsThroughViewsUnlessAskedToKeepTheSpelling) {
  const ValueId y = linear(b.slice(input({12, 32}), 1, 8, 16), 8);
  EXPECT_EQ(count_copies(plan({y})), 0);
  EXPECT_EQ(count_copies(plan({y}, {.as_written = true})), 1);
}

TEST_F(Planner, PacksASharedConstantOnce) {
  const ValueId w = weights({1, 16, 16}), bias = weights({16});
  const ValueId y = b.add(Op::kLinear, {b.add(Op::kLinear, {input({8, 16}), w, bias}), w, bias});
  EXPECT_EQ(plan({y}).weights.size(), 2);
}

TEST_F(Planner, StoresABroadcastConstantWithoutItsRepeats) {
  const Program program = plan({b.elementwise(Op::kAdd, {input({64, 32}), weights({32})})});
  EXPECT_EQ(program.weights.at(0).size, 32 * sizeof(float));
}

TEST_F(Planner, KeepsTheArenaNearThePeakOfLiveBytes) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const Graph network = residual_network(seed);
    for (const cpu::Isa& isa : cpu::all_isas()) {
      const Program program = make_plan(network, cpu::CpuBackend(isa)).program;
      EXPECT_LE(10 * program.arena_bytes, 11 * program.peak_live_bytes) << seed << isa.name;
    }
  }
}

TEST_F(Planner, TransformsNoWeightsIfSizeIsPreferred) {
  const auto transforms = [](bool prefer_size) {
    const Plan made =
        make_plan(wide_convolution(), portable_backend(), {.prefer_size = prefer_size});
    return std::ranges::any_of(made.recipes, [](const auto& r) { return r.transform != nullptr; });
  };
  EXPECT_TRUE(transforms(false));
  EXPECT_FALSE(transforms(true));
}

}  // namespace
}  // namespace edgewise::testing
