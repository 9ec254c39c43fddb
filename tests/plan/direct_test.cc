#include "plan/precision.h"

#include <cmath>

#include "ops/convolution.h"
#include "plan/planner.h"
#include "support/graph_test.h"
#include "support/programs.h"

namespace edgewise::testing {
namespace {

class DirectConvolutions : public GraphTest {
 protected:
  /// Whether the Conv that makes `sums` is marked, if the model gives `y`.
  bool is_direct(ValueId y) {
    graph.outputs = {{"y", y}};
    const std::optional<Graph> marked = with_direct_convolutions(without_dead_code(graph));
    return marked && marked->nodes[0].op.get<ops::Convolution>().direct;
  }

  bool uses_winograd(ValueId y) {
    graph.outputs = {{"y", y}};
    const Plan plan = make_plan(without_dead_code(graph), portable_backend());
    return std::ranges::any_of(
        plan.program.steps, [](const Step& step) { return step.kernel.starts_with("winograd"); });
  }

  ValueId x = input({1, 32, 24, 24});
  ValueId sums = conv(x, 32, 3, {.pads = {1, 1, 1, 1}});
};

TEST_F(DirectConvolutions, AreThoseWhoseNoiseWouldBeMagnified) {
  EXPECT_TRUE(is_direct(b.add(Op::kDiv, {x, b.with_scalar(Op::kAdd, sums, 1e-8)})));
  EXPECT_TRUE(is_direct(b.add(Op::kDiv, {sums, x})));
  EXPECT_TRUE(is_direct(b.activate(relu(sums), {Op::kSqrt})));
  EXPECT_TRUE(is_direct(b.activate(b.transpose(sums, {0, 2, 3, 1}), {Op::kLog})));
  EXPECT_TRUE(is_direct(b.with_scalar(Op::kPow, sums, 0.5)));
  EXPECT_TRUE(is_direct(b.with_scalar(Op::kLess, sums, 9)));
  EXPECT_TRUE(is_direct(b.activate(sums, {Op::kFloor})));
  EXPECT_TRUE(is_direct(b.cast(b.concat({x, sums}, 1), DType::kInt32)));
}

TEST_F(DirectConvolutions, AreNoOthers) {
  EXPECT_FALSE(is_direct(relu(sums)));
  EXPECT_FALSE(is_direct(b.with_scalar(Op::kDiv, sums, 6)));
  EXPECT_FALSE(is_direct(b.with_scalar(Op::kPow, sums, 2)));
  EXPECT_FALSE(is_direct(b.add(Op::kAdd, {sums, b.activate(x, {Op::kSqrt})})));
}

TEST_F(DirectConvolutions, LieBehindLayersWithoutABiasButNotBehindTrainedOnes) {
  const ValueId total =
      b.add(Op::kConv, {sums, weights({1, 1, 32, 1, 1}), b.filled({DType::kFloat32, {1}}, 0)});
  EXPECT_TRUE(is_direct(b.activate(total, {Op::kLog})));
  EXPECT_FALSE(is_direct(b.activate(conv(sums, 4, 1), {Op::kLog})));
}

TEST_F(DirectConvolutions, AreNotLeftToWinograd) {
  EXPECT_TRUE(uses_winograd(sums));
  EXPECT_FALSE(uses_winograd(b.activate(sums, {Op::kSqrt})));
  for (const float extreme : {INFINITY, NAN, 1e30F}) {
    std::vector<ValueId> inputs = graph.producer(sums)->inputs;
    const Tensor changed = graph.constant(inputs[weighted::kWeights])->copy();
    changed.data<float>()[100] = extreme;
    inputs[weighted::kWeights] = b.constant(changed);
    EXPECT_FALSE(uses_winograd(b.add(Op::kConv, inputs))) << extreme;
  }
}

}  // namespace
}  // namespace edgewise::testing
