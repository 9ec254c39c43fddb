#include "legalize/kernels.h"
#include "legalize/rules.h"
#include "ops/elementwise.h"
#include "support/graph_test.h"

namespace edgewise::testing {
namespace {

constexpr DType kHalf = DType::kFloat16;

Tensor cast(const Tensor& x, DType dtype) {
  return Op(ops::Cast{.to = dtype}).evaluate(std::array{x})[0];
}

/// `graph` with its inputs and constants rounded to float16, and computing in `dtype`.
Graph rounded(Graph graph, DType dtype) {
  for (Value& value : graph.values) {
    if (value.type.dtype != DType::kFloat32) continue;
    value.type.dtype = dtype;
    if (value.constant) value.constant = cast(cast(*value.constant, kHalf), dtype);
  }
  return graph;
}

TEST(Float16, RoundOnlyTheOutputsOfRandomGraphs) {
  int checked = 0;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const Graph original = random_graph(seed);
    const auto is_float32 = [](const Value& value) { return value.type.dtype == DType::kFloat32; };
    if (!std::ranges::all_of(original.values, is_float32)) continue;
    ++checked;
    std::vector<Tensor> narrow, wide;
    for (const Tensor& input : random_inputs(original, seed)) {
      wide.push_back(cast(narrow.emplace_back(cast(input, kHalf)), DType::kFloat32));
    }
    const Graph widened = widen_16_bit_floats(rounded(original, kHalf));
    verify(widened);
    const std::vector<Tensor> actual = interpret(widened, narrow);
    const std::vector<Tensor> expected = interpret(rounded(original, DType::kFloat32), wide);
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(actual[i] == cast(expected[i], kHalf)) << "seed " << seed;
    }
  }
  EXPECT_GT(checked, 30);
}

TEST(Float16, FoldsAScaleAndAShiftThatAnActivationFollows) {
  Graph graph;
  Builder b(graph);
  ValueId x = graph.add_input("x", {kHalf, {1, 2, 4, 4}});
  x = b.add(Op::kConv, {x, b.filled({kHalf, {1, 2, 2, 3, 3}}, 0.5), b.filled({kHalf, {2}}, 0)});
  x = b.with_scalar(Op::kAdd, b.with_scalar(Op::kMul, x, 2), 1);
  graph.outputs.push_back({"y", b.activate(x, {Op::kClip, 0, HUGE_VAL})});

  const Graph wide = canonicalize(widen_16_bit_floats(graph));
  ASSERT_EQ(wide.nodes.size(), 3) << to_string(wide);  // A Conv between two Casts.
  EXPECT_TRUE(wide.nodes[1].op.activation().is_relu());
  EXPECT_EQ(wide.nodes[1].inputs.size(), 3);
}

using HalfGraph = GraphTest;

TEST_F(HalfGraph, KeepsTheRoundingOfACast) {
  const ValueId x = b.cast(input({3, 4}), kHalf);
  EXPECT_EQ(steps({b.cast(b.with_scalar(Op::kMul, x, 2), DType::kFloat32)}), "Cast Cast Mul");
}

TEST_F(HalfGraph, MovesElementsAsTheyAre) {
  const ValueId x = graph.add_input("x", {kHalf, {3, 4}});
  EXPECT_EQ(steps({b.concat({x, b.slice(x, 0, 1, 1)}, 0)}), "Concat");
}

}  // namespace
}  // namespace edgewise::testing
