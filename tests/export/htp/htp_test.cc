#include "export/htp/htp.h"

#include <cmath>

#include "export/htp/rewrites.h"
#include "frontend/import.h"
#include "ops/convolution.h"
#include "ops/matmul.h"

#include "ops/resize.h"
#include "support/dice.h"
#include "support/graph_test.h"

namespace edgewise::htp {
namespace {

using testing::close;
using Heads = ExportOptions::Heads;
using Padding = ExportOptions::Padding;

bool is_refused(const Graph& graph) {
  return std::ranges::any_of(
      graph.nodes, [&](const Node& node) { return target().refusal(graph, node).has_value(); });
}

/// Lowers `graph`, and checks the results and the ranks.
onnx::Model checked(const Graph& graph, const ExportOptions& options = {},
                    double tolerance = 1e-4) {
  onnx::Model model = lower(legalize(graph), options).model;
  for (const onnx::Node& node : model.nodes) {
    if (node.op == "Reshape" || node.op == "Expand") {
      EXPECT_LE(model.initializers.at(node.inputs[1]).count(), 5) << node.name;
    }
  }
  const std::vector<Tensor> inputs = testing::random_inputs(graph, 1);
  const std::vector<Tensor> actual = interpret(onnx::import_model(model), inputs),
                            expected = interpret(graph, inputs);
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_TRUE(close(actual[i], expected[i], tolerance)) << to_string(graph);
  }
  return model;
}

bool has_deep_port(const Graph& graph) {
  const auto is_deep = [&](const Port& port) { return graph.type(port.value).rank() > 5; };
  return std::ranges::any_of(graph.inputs, is_deep) || std::ranges::any_of(graph.outputs, is_deep);
}

TEST(HtpOnRandomGraphs, EveryChoiceKeepsTheResults) {
  int tried = 0;
  for (uint64_t seed = 0; seed < 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Graph written = testing::random_graph(seed), canonical = testing::optimized(written);
    if (is_refused(canonical) || is_refused(legalize(written)) || has_deep_port(written)) continue;
    ++tried;
    checked(seed % 4 == 0 ? canonical : written);
    checked(written, {.form = static_cast<LinearForm>(seed % 3),
                      .heads = seed % 2 == 0 ? Heads::kSplit : Heads::kWhole,
                      .pad_channels = seed % 5 < 3 ? Padding::kOn : Padding::kOff});
  }
  EXPECT_GT(tried, 50);
}

/// Rounds weights, and most float results.
Graph with_quantizers(const Graph& graph, uint64_t seed) {
  testing::Dice dice(seed);
  Graph copy = graph.without_nodes();
  Builder b(copy);
  std::map<ValueId, ValueId> rounded;
  const auto read = [&](ValueId& x) { x = rounded.contains(x) ? rounded.at(x) : x; };
  const auto round = [&](ValueId x) {
    if (graph.type(x).dtype != DType::kFloat32 || dice.one_in(6)) return;
    const bool is_signed = dice.one_in(5);
    rounded[x] = round_trip(b, x, {static_cast<float>(dice.real(0.02, 0.04)), is_signed ? -7 : 121},
                            is_signed ? DType::kInt8 : DType::kUint8);
  };
  for (const Port& input : graph.inputs) round(input.value);
  for (Node node : graph.nodes) {
    std::ranges::for_each(node.inputs, read);
    for (size_t i = weighted::kWeights; node.op.as<ops::Convolution>() && i <= weighted::kBias;
         ++i) {
      if (graph.constant(node.inputs[i]) == nullptr) continue;
      const ValueId steps = b.add(Op::kRound, {b.with_scalar(Op::kMul, node.inputs[i], 64)});
      node.inputs[i] = b.with_scalar(Op::kDiv, steps, 64);
    }
    copy.adopt(node);
    round(node.outputs[0]);
  }
  for (Port& output : copy.outputs) read(output.value);
  return without_dead_code(copy);
}

TEST(HtpOnRandomGraphs, QuantizedOnesKeepTheirResultsFromQdqAndFromIntegers) {
  int tried = 0, differing = 0, with_integers = 0;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    const Graph qdq = with_quantizers(testing::random_graph(seed), seed),
                integers = testing::optimized(qdq);
    if (is_refused(integers) || is_refused(legalize(qdq)) || has_deep_port(qdq)) continue;
    with_integers += std::ranges::any_of(integers.nodes,
                                         [](const Node& node) { return node.op.has(kQuantized); })
                         ? 1
                         : 0;
    const std::vector<Tensor> inputs = testing::random_inputs(qdq, 1);
    for (const Graph& graph : {qdq, integers}) {
      const onnx::Model model =
          lower(legalize(graph), {.pad_channels = seed % 3 == 0 ? Padding::kOn : Padding::kOff})
              .model;
      const std::vector<Tensor> actual = interpret(onnx::import_model(model), inputs),
                                expected = interpret(graph, inputs);
      ++tried;
      // A tie that rounds the other way is one step, which later nodes may grow.
      differing += close(actual[0], expected[0], 1e-4) ? 0 : 1;
      for (size_t i = 0; i < expected.size(); ++i) {
        ASSERT_TRUE(close(actual[i], expected[i], 0.1)) << seed << '\n' << to_string(graph);
      }
    }
  }
  EXPECT_GT(with_integers, 60);
  EXPECT_LT(differing, tried / 5);
}

class Htp : public testing::GraphTest {
 protected:
  std::string operators(ValueId y, const ExportOptions& options = {}) {
    graph.outputs = {{"y", y}};
    model = checked(without_dead_code(graph), options);
    std::string text;
    for (const onnx::Node& node : model.nodes) text += (text.empty() ? "" : " ") + node.op;
    return text;
  }

  onnx::Model model;
};

TEST_F(Htp, ALoneLinearStaysLinearUnlessItIsForced) {
  const ValueId image = b.transpose(b.reshape(input({7, 16}), {1, 7, 1, 16}), {0, 3, 2, 1});
  const ValueId y = b.reshape(b.transpose(conv(image, 8, 1), {0, 3, 2, 1}), {7, 8});
  EXPECT_EQ(operators(y), "Gemm");
  EXPECT_THAT(operators(y, {.form = LinearForm::kConv}),
              ::testing::HasSubstr("Transpose Conv Transpose"));
}

TEST_F(Htp, LinearsBetweenConvolutionsBecomeConvolutions) {
  const ValueId rows =
      b.reshape(b.transpose(conv(input({2, 3, 8, 8}), 8, 3), {0, 2, 3, 1}), {72, 8});
  const ValueId mixed = linear(b.activate(linear(rows, 16), {Op::kGelu}), 8);
  const ValueId y = conv(b.transpose(b.reshape(mixed, {2, 6, 6, 8}), {0, 3, 1, 2}), 4, 3);
  EXPECT_EQ(operators(y), "Conv Conv Gelu Conv Conv");
  EXPECT_EQ(lower(legalize(graph)).transposes.size(), 2U);
}

TEST_F(Htp, SqueezeAndExciteNeedsNoMoves) {
  const ValueId x = conv(input({2, 3, 8, 8}), 8, 3);
  const ValueId mean = b.reshape(b.add(Op::kReduceMean, {b.reshape(x, {16, 36})}), {2, 8, 1, 1});
  const ValueId gated = b.elementwise(Op::kMul, {x, b.activate(conv(mean, 8, 1), {Op::kSigmoid})});
  EXPECT_EQ(operators(conv(gated, 4, 1)), "Conv GlobalAveragePool Conv Sigmoid Mul Conv");
}

TEST_F(Htp, PaddedChannelsAreCutOffOnlyAtTheEnd) {
  const ValueId y = conv(relu(conv(relu(conv(input({1, 3, 8, 8}), 10, 3)), 40, 1)), 5, 3);
  EXPECT_EQ(operators(y, {.pad_channels = Padding::kOn}), "Conv Relu Conv Relu Conv Slice");
  EXPECT_EQ(model.initializers.at(model.nodes[2].inputs[1]).shape(), (Shape{64, 32, 1, 1}));
}

TEST_F(Htp, AStridedPointwiseConvolutionSlicesNothing) {
  const auto strided = [&](ValueId x, int64_t inputs) {
    return b.add(ops::Convolution{.geometry = {.strides = {2, 2}}},
                 {x, weights({1, 8, inputs, 1, 1}), weights({8})});
  };
  // Its input is an image, or the matrix that another 1x1 convolution leaves.
  const ValueId x = conv(input({2, 3, 9, 11}), 4, 3);
  EXPECT_EQ(operators(conv(strided(x, 4), 4, 3)), "Conv Conv Conv");
  EXPECT_EQ(operators(conv(strided(relu(conv(x, 6, 1)), 6), 4, 3)), "Conv Conv Relu Conv Conv");
}

TEST_F(Htp, AnEnlargedImageIsAResizeBesidePointwiseConvolutionsToo) {
  const ValueId fine = conv(input({1, 3, 10, 14}), 4, 3), coarse = conv(input({1, 3, 6, 8}), 4, 3);
  const ValueId enlarged = b.add(ops::Resize{{1, 8, 8, 12}, {1, 1, 2, 2}}, {conv(coarse, 8, 1)});
  EXPECT_EQ(operators(conv(b.add(Op::kAdd, {conv(fine, 8, 1), enlarged}), 4, 3)),
            "Conv Conv Conv Resize Conv Add Conv");
}

TEST_F(Htp, HeadsCanBeSplit) {
  const ValueId x = input({10, 12});
  const auto heads = [&] {
    return b.reshape(b.transpose(b.reshape(linear(x, 12), {2, 5, 3, 4}), {0, 2, 1, 3}), {6, 5, 4});
  };
  const ValueId y = b.add(ops::Attention{.scale = 0.5},
                          {heads(), heads(), heads(), b.broadcast(weights({5, 5}), {6, 5, 5})});
  for (const bool split : {false, true}) {
    operators(y, {.heads = split ? Heads::kSplit : Heads::kWhole});
    EXPECT_EQ(std::ranges::count(model.nodes, "Softmax", &onnx::Node::op), split ? 3 : 1);
  }
}

TEST_F(Htp, NamesTheNodesThatItCannotTake) {
  b.set_sources({"lone_erf"});
  graph.outputs = {{"y", b.activate(input({4}), {Op::kErf})}};
  EXPECT_THAT([&] { lower(legalize(graph)); },
              ::testing::ThrowsMessage<UnsupportedError>(
                  ::testing::HasSubstr("'lone_erf' (Erf): Edgewise has no form of Erf")));
  EXPECT_EQ(find_soc("SM8650").model, 57);
  EXPECT_THAT([] { find_soc("sm1"); },
              ::testing::ThrowsMessage<InputError>(::testing::HasSubstr("sm8550")));
}

}  // namespace
}  // namespace edgewise::htp
