#include <cmath>

#include "legalize/weight_grid.h"
#include "ops/convolution.h"
#include "ops/pool.h"
#include "ops/quantized.h"
#include "support/dice.h"
#include "support/graph_test.h"
#include "support/programs.h"

namespace edgewise::testing {
namespace {

constexpr float kStep = 1.0F / 32;

/// Rounds each filter to `levels` steps on either side of zero.
Tensor on_grid(const Tensor& weights, double levels = 127) {
  Tensor result = weights.copy();
  const int64_t length = element_count(weights.shape().from(2));
  for (int64_t first = 0; first < result.count(); first += length) {
    const std::span filter(result.data<float>() + first, length);
    const auto step = static_cast<float>(
        std::abs(std::ranges::max(filter, {}, [](float w) { return std::abs(w); })) / levels);
    for (float& weight : filter) weight = step == 0 ? 0 : std::nearbyint(weight / step) * step;
  }
  return result;
}

ValueId rounded(Builder& b, ValueId x, const Affine& affine = {kStep, 100},
                DType to = DType::kUint8) {
  return b.add(ops::Dequantize{affine}, {b.add(ops::Quantize{affine, to}, {x})});
}

class Integers : public GraphTest {
 protected:
  ValueId q(ValueId x, const Affine& affine = {kStep, 100}) { return rounded(b, x, affine); }
  ValueId layer(ValueId x, int64_t outputs, int64_t size) {
    const Tensor w =
        random_tensor({DType::kFloat32, {1, outputs, b.shape(x)[1], size, size}}, outputs);
    return b.add(ops::Convolution{Op::kConv, {.pads = Sizes(4, size / 2)}},
                 {x, b.constant(on_grid(w)), weights({outputs})});
  }

  /// The canonical nodes other than views. Results must be within one step of the original's.
  std::string integer_steps(ValueId y) {
    graph.outputs = {{"y", y}};
    canonical = optimized(without_dead_code(graph));
    const std::vector<Tensor> inputs = random_inputs(graph, 1);
    const auto near = ::testing::Pointwise(::testing::DoubleNear(kStep * 1.001),
                                           interpret(graph, inputs)[0].floats());
    EXPECT_THAT(interpret(canonical, inputs)[0].floats(), near);
    std::string text;
    for (const Node& node : canonical.nodes) {
      if (node.op != Op::kView)
        text += fmt::format("{}{}", text.empty() ? "" : " ", node.op.name());
    }
    return text;
  }
};

TEST_F(Integers, AConvolutionTakesInItsResidualActivationGainsAndQuantize) {
  const ValueId x = q(input({1, 6, 5, 5}));
  const ValueId gains =
      b.constant(Tensor::of_floats({6, 1, 1}, std::array{1.F, .5F, 2.F, .3F, 1.F, .7F}));
  const ValueId y = b.activate(b.add(Op::kAdd, {layer(x, 6, 3), x}), {Op::kSilu, 1});
  EXPECT_EQ(integer_steps(q(b.elementwise(Op::kMul, {y, gains}))), "Quantize QConv Dequantize");
}

TEST_F(Integers, AConvolutionKeepsItsOwnNameFirst) {
  b.set_sources({"quantizer"});
  const ValueId x = q(input({1, 6, 5, 5}));
  b.set_sources({"conv"});
  EXPECT_EQ(integer_steps(layer(x, 6, 3)), "Quantize QConv");
  EXPECT_EQ(canonical.nodes.back().name(), "conv");
}

TEST_F(Integers, SignedBytesBecomeUnsignedOnes) {
  const ValueId x = rounded(b, input({1, 6, 5, 5}), {kStep, -7}, DType::kInt8);
  const ValueId y = b.activate(layer(x, 4, 1), {Op::kClip, -1, 2});
  EXPECT_EQ(integer_steps(rounded(b, y, {kStep, 5}, DType::kInt8)), "Quantize QLinear Dequantize");
}

TEST_F(Integers, AChainOnOneByteIsOneTable) {
  const ValueId x = q(input({2, 3, 4}));
  const ValueId gate = q(b.activate(x, {Op::kSigmoid}), {1.0F / 255, 0});
  EXPECT_EQ(integer_steps(q(b.add(Op::kMul, {x, gate}))), "Quantize Lookup Dequantize");
}

TEST_F(Integers, AByteAndItsTransposeAreNoTable) {
  const ValueId x = q(input({4, 4}));
  EXPECT_EQ(integer_steps(q(b.add(Op::kAdd, {x, b.transpose(x, {1, 0})}))),
            "Quantize QAdd Dequantize");
}

TEST_F(Integers, PoolsAndConcatenationsStayInBytes) {
  const ValueId x = q(input({1, 4, 6, 6}));
  const ValueId largest = q(b.add(ops::Pool{Op::kMaxPool, {2, 2}}, {x})),
                mean = b.add(ops::Pool{Op::kAveragePool, {2, 2}}, {x});
  EXPECT_EQ(integer_steps(q(b.concat({largest, mean}, 1))),
            "Quantize MaxPool QConv Concat Dequantize");
}

TEST_F(Integers, WeightsOffTheGridStayFloat) {
  EXPECT_EQ(integer_steps(conv(q(input({1, 6, 5, 5})), 4, 3)), "Quantize Dequantize Conv");
}

TEST(WeightGrid, RecoversTheIntegersOfAnyWidthUpToEightBits) {
  const Tensor weights = Tensor::of_floats(
      {1, 3, 3}, std::array{-1.28F, 1.27F, .01F, 0.F, 0.F, 0.F, 7e-9F, -2e-9F, 1e-9F});
  const WeightGrid grid = find_weight_grid(weights).value();
  for (int64_t i = 0; i < weights.count(); ++i) {
    EXPECT_FLOAT_EQ(grid.integers.get(i) * grid.steps[i / 3], weights.get(i));
  }
  EXPECT_FLOAT_EQ(
      find_weight_grid(Tensor::of_floats({1, 1, 2}, std::array{1.28F, .01F})).value().steps[0],
      -.01F);
  EXPECT_FALSE(find_weight_grid(Tensor::of_floats({1, 1, 3}, std::array{1.28F, -1.28F, .01F})));
  EXPECT_FALSE(find_weight_grid(Tensor::of_floats({1, 1, 2}, std::array{0.F, NAN})));
  EXPECT_FALSE(find_weight_grid(Tensor::of_floats({1, 1, 2}, std::array{1.F, INFINITY})));
}

/// `plain` with its weights on a grid, and most of its values rounded to bytes.
Graph quantized_at_random(const Graph& plain, Dice& dice) {
  Graph graph;
  Builder b(graph);
  std::vector<ValueId> ids(plain.values.size());
  const auto maybe_rounded = [&](ValueId x) {
    if (b.dtype(x) != DType::kFloat32 || dice.one_in(5)) return x;
    const auto zero_point = static_cast<int32_t>(dice.between(100, 150));
    // Scales without a common measure, so that no value falls on a tie.
    const auto scale = static_cast<float>(dice.real(0.02, 0.04));
    return dice.one_in(3) ? rounded(b, x, {scale, zero_point - 128}, DType::kInt8)
                          : rounded(b, x, {scale, zero_point});
  };
  for (const Port& input : plain.inputs)
    ids[input.value] = maybe_rounded(graph.add_input(input.name, plain.type(input.value)));
  for (const Node& node : plain.nodes) {
    std::vector<ValueId> inputs;
    for (const ValueId input : node.inputs) {
      const Tensor* constant = plain.constant(input);
      const bool is_weights = node.op.as<ops::Convolution>() && inputs.size() == weighted::kWeights;
      inputs.push_back(constant == nullptr
                           ? ids[input]
                           : b.constant(is_weights ? on_grid(*constant) : *constant));
    }
    ids[node.outputs[0]] = maybe_rounded(b.add(node.op, inputs));
  }
  for (const Port& output : plain.outputs) {
    const Tensor* constant = plain.constant(output.value);
    graph.outputs.push_back(
        {output.name, constant == nullptr ? ids[output.value] : b.constant(*constant)});
  }
  return graph;
}

// A value that lies within a float's rounding of a tie may go either way, and all after it change
// too. That is rare, so nearly all graphs must match closely, and every one roughly.
TEST(RandomQuantizedGraphs, MatchTheirUnoptimizedResults) {
  constexpr int kGraphs = 150;
  int inexact = 0;
  int64_t integer_steps = 0;
  for (int seed = 0; seed < kGraphs; ++seed) {
    Dice dice(seed);
    const Graph graph = quantized_at_random(random_graph(seed), dice);
    const std::vector<Tensor> inputs = random_inputs(graph, seed),
                              expected = interpret(graph, inputs);
    const Backend& backend = runnable_backends()[seed % runnable_backends().size()];
    const Program program = with_packed_weights(make_plan(optimized(graph), backend));
    integer_steps += std::ranges::count_if(
        program.steps, [](const Step& step) { return step.op.has(kQuantized); });
    const std::vector<Tensor> actual = execute(program, backend, inputs, 1 + seed % 2);
    ASSERT_TRUE(all_close(actual, expected, 0.15)) << "seed " << seed << '\n' << listing(program);
    if (!all_close(actual, expected)) ++inexact;
  }
  EXPECT_LE(inexact, kGraphs / 15);
  EXPECT_GT(integer_steps, 2 * kGraphs);
}

}  // namespace
}  // namespace edgewise::testing
