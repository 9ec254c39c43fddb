#include "ops/custom.h"

#include <gmock/gmock.h>

#include <thread>

#include "formats/data/file_testing.h"
#include "graph/builder.h"
#include "support/custom_ops.h"
#include "support/dice.h"
#include "support/programs.h"
#include "support/random_graph.h"

namespace edgewise::testing {
namespace {

using ::testing::ElementsAre;

TensorType image() { return {DType::kFloat32, {2, 3, 4, 5}}; }

/// Registers a variation on ramp_op(), and gives a graph with one node of it.
Graph graph_of(const std::string& name, const std::function<void(CustomOp&)>& change,
               const Attributes& own = {}) {
  CustomOp op = ramp_op(name, EW_ROW_MAJOR);
  change(op);
  register_op(std::move(op));
  Graph graph;
  Builder b(graph);
  b.set_sources({"mine"});
  const ValueId x = graph.add_input("x", image());
  graph.outputs.push_back({"y", b.add(ops::Custom{name, own}, {x})});
  return graph;
}

void run(const Graph& graph, int threads = 1) {
  const Program program = with_packed_weights(make_plan(graph, portable_backend()));
  execute(program, portable_backend(), random_inputs(graph, 1), threads);
}

/// Custom nodes among views, broadcasts, constants and concatenations.
Graph random_custom_graph(uint64_t seed) {
  Dice dice(seed);
  Graph graph;
  Builder b(graph);
  const TensorType cube{DType::kFloat32, {3, 3, 3, 3}};
  std::vector<ValueId> values = {graph.add_input("x", cube), b.constant(random_tensor(cube, seed))};
  const auto operand = [&] {
    const ValueId x = values[dice.index(values.size())];
    const size_t axis = dice.index(4);
    if (dice.one_in(3)) return b.transpose(x, dice.permutation(4));
    if (dice.one_in(6)) return b.slice(x, axis, 2, 3, -1);
    if (dice.one_in(6)) return b.broadcast(b.slice(x, axis, 1, 1), cube.shape);
    return dice.one_in(6) ? b.slice(b.concat({x, values[0]}, axis), axis, 1, 3) : x;
  };
  for (int i = 0; i < 4; ++i) {
    std::vector<ValueId> inputs = {operand()};
    if (dice.one_in(4)) inputs.push_back(b.constant(Tensor()));
    if (dice.one_in(2)) inputs.push_back(operand());
    const Op op =
        ramp(kLayoutSets[dice.index(kLayoutSets.size())], {{"outputs", dice.between(1, 3)}});
    for (const ValueId y : b.add_many(op, inputs)) values.push_back(y);
  }
  graph.outputs = {{"y", b.concat({values.back(), operand()}, 1)}, {"z", operand()}};
  return without_dead_code(graph);
}

TEST(CustomOps, FoldConstantsAlikeInEveryLayout) {
  const Tensor x = random_tensor(image(), 1);
  for (const ew_layout layouts : kLayoutSets) {
    const Op op = ramp(layouts, {{"outputs", int64_t{2}}, {"slope", 2.0}});
    const std::vector<Tensor> y = op.evaluate({&x, 1});
    for (int64_t i = 0; i < x.count(); ++i) {
      ASSERT_NEAR(y[0].get(i), x.get(i) + 2.0 * i, 1e-4) << layouts;
      ASSERT_NEAR(y[1].get(i), x.get(i) + 4.0 * i, 1e-4) << layouts;
    }
  }
}

TEST(CustomOps, RunInRandomGraphsUnderAnyPrices) {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    const Graph graph = random_custom_graph(seed);
    const Graph canonical = optimized(graph);
    PlanOptions options;
    if (seed % 2 == 1) options.reprice = random_prices(seed);
    ASSERT_TRUE(
        computes(make_plan(canonical, portable_backend(), options), portable_backend(), graph))
        << "seed " << seed << '\n'
        << to_string(graph);
  }
}

TEST(CustomOps, GetTheStridesOfTheLayoutThatTheyAskFor) {
  const auto strides_seen = [](const std::string& name, ew_layout layouts) {
    const auto seen = std::make_shared<Ints>();
    run(graph_of(name, [&](CustomOp& op) {
      op.layouts = layouts;
      op.run = [seen](const CustomNode& node, int64_t, int64_t) {
        *seen = to_ints(node.input(0).strides());
      };
    }));
    return *seen;
  };
  EXPECT_THAT(strides_seen("test.Planes", EW_ROW_MAJOR), ElementsAre(60, 20, 5, 1));
  EXPECT_THAT(strides_seen("test.Pixels", EW_CHANNELS_LAST), ElementsAre(60, 1, 15, 3));
}

TEST(CustomOps, NeedCopiesOnlyForLayoutsThatTheyRefuse) {
  const auto copies = [](ew_layout layouts, const Dims& order) {
    Graph graph;
    Builder b(graph);
    const ValueId x = b.transpose(graph.add_input("x", image()), order);
    const ValueId y = b.add(ramp(layouts), {x});
    graph.outputs.push_back({"y", b.transpose(y, inverse_permutation(order))});
    return count_copies(make_plan(graph, portable_backend()).program);
  };
  const Dims from_nhwc = {0, 3, 1, 2}, reversed = {3, 2, 1, 0};
  EXPECT_EQ(copies(EW_ROW_MAJOR, from_nhwc), 2);
  EXPECT_EQ(copies(EW_ROW_MAJOR | EW_CHANNELS_LAST, from_nhwc), 0);
  EXPECT_EQ(copies(EW_CHANNELS_LAST, reversed), 2);
  EXPECT_EQ(copies(EW_STRIDED, reversed), 0);
}

TEST(CustomOps, SeeOnlyTheirOwnAttributes) {
  const Attributes own = {{"custom_op", "mine"}, {"sizes", Ints{1, 2}}, {"gains", Floats{0.5}}};
  const auto check = [](const CustomNode& node) {
    EXPECT_EQ(node.raw().attribute_count, 3);
    EXPECT_EQ(node.text("custom_op", ""), "mine");
    EXPECT_THAT(node.ints("sizes"), ElementsAre(1, 2));
    EXPECT_THAT(node.floats("gains"), ElementsAre(0.5));
    EXPECT_THAT(node.floats("absent"), ElementsAre());
    EXPECT_EQ(node.integer("absent", 7), 7);
    EXPECT_TRUE(is_refused("'sizes' must be one number", [&] { node.integer("sizes", 0); }));
    EXPECT_TRUE(is_refused("'gains' must hold text", [&] { node.text("gains", ""); }));
    return std::vector{node.input(0).type()};
  };
  EXPECT_EQ(graph_of(
                "test.Curious", [&](CustomOp& op) { op.infer = check; }, own)
                .nodes.size(),
            1);
}

TEST(CustomOps, AreNamedInTheirFailures) {
  const Graph failing = graph_of("test.Fails", [](CustomOp& op) {
    op.run = [](auto&&...) { throw std::logic_error("out of luck"); };
  });
  for (const int threads : {1, 2}) {
    EXPECT_TRUE(is_refused("node 'mine': custom operator 'test.Fails': out of luck",
                           [&] { run(failing, threads); }));
  }
  int count = 0;
  const auto refuses = [&](std::string_view cause, const std::function<void(CustomOp&)>& change) {
    return is_refused(cause, [&] { run(graph_of(fmt::format("test.Bad{}", ++count), change)); });
  };
  const auto giving = [](const std::vector<CustomType>& types) {
    return [types](CustomOp& op) { op.infer = [types](const CustomNode&) { return types; }; };
  };
  EXPECT_TRUE(refuses("gave 0 outputs", giving({})));
  EXPECT_TRUE(refuses("gave 16 outputs", giving(std::vector<CustomType>(16))));
  EXPECT_TRUE(refuses("no known element type", giving({{DType{8}, {1}}})));
  EXPECT_TRUE(refuses("custom operator 'test.Bad4'", giving({{DType::kFloat32, {-2}}})));
  EXPECT_TRUE(
      refuses("cannot have 0 parts", [](CustomOp& op) { op.parts = [](auto) { return 0; }; }));
  EXPECT_TRUE(
      refuses("no std::exception", [](CustomOp& op) { op.run = [](auto...) { throw 1; }; }));
  EXPECT_TRUE(refuses("has no CPU kernel", [](CustomOp& op) { op.run = nullptr; }));
  EXPECT_TRUE(refuses("has no shape rule", [](CustomOp& op) { op.infer = nullptr; }));
  EXPECT_TRUE(refuses("must be EW_ROW_MAJOR", [](CustomOp& op) { op.layouts = 8; }));
  for (const char* name : {"", "Relu", ".Op", "domain.", "ai.onnx.Relu"}) {
    EXPECT_TRUE(refuses("a domain of your own", [&](CustomOp& op) { op.name = name; })) << name;
  }
}

TEST(CustomOps, AreRegisteredOnceAndAllOrNothing) {
  std::atomic<int> refusals = 0;
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      if (is_refused("registered already", [] { register_op(ramp_op("test.Raced", 1)); })) {
        ++refusals;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(refusals, 3);
  EXPECT_TRUE(is_refused("'test.Raced' is registered already", [] {
    custom::register_all({ramp_op("test.Innocent", 1), ramp_op("test.Raced", 1)});
  }));
  EXPECT_TRUE(is_refused("'test.Innocent' is not registered; first load its plug-in",
                         [] { ops::Custom{"test.Innocent"}.definition(); }));
}

}  // namespace
}  // namespace edgewise::testing
