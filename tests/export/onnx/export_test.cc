#include "export/onnx/export.h"
#include "ops/matmul.h"
#include "ops/pool.h"
#include "ops/rows.h"

#include <set>

#include "frontend/import.h"
#include "ops/quantized.h"
#include "support/graph_test.h"

namespace edgewise::testing {
namespace {

onnx::Model exported(const Graph& graph) {
  const auto file = std::make_shared<std::string>(onnx::export_model(graph));
  const auto* first = reinterpret_cast<const std::byte*>(file->data());
  return onnx::read_model({{file, first}, file->size()}, {});
}

void expect_same_results(const Graph& actual, const Graph& expected) {
  ASSERT_EQ(actual.outputs.size(), expected.outputs.size());
  const std::vector<Tensor> inputs = random_inputs(expected, 1);
  const std::vector<Tensor> got = interpret(actual, inputs), wanted = interpret(expected, inputs);
  for (size_t i = 0; i < wanted.size(); ++i) {
    ASSERT_EQ(actual.outputs[i].name, expected.outputs[i].name);
    ASSERT_TRUE(close(got[i], wanted[i], 2e-5)) << to_string(expected) << to_string(actual);
  }
}

/// The nodes that compute, with their activations, in any order.
std::multiset<std::string> steps_of(const Graph& graph) {
  std::multiset<std::string> steps;
  for (const Node& node : graph.nodes) {
    if (node.op == Op::kView) continue;
    steps.insert(fmt::format("{}+{}", node.op.name(), name_of(node.op.activation().kind)));
  }
  return steps;
}

TEST(ExportOfRandomGraphs, KeepsTheirResults) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    const Graph graph = random_graph(seed);
    for (const Graph& form : {graph, optimized(graph)}) {
      ASSERT_NO_FATAL_FAILURE(expect_same_results(onnx::import_model(exported(form), {}), form));
    }
  }
}

TEST(ExportOfRandomGraphs, ImportsAsNoMoreSteps) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    const Graph graph = optimized(random_graph(seed));
    const Graph again = optimized(onnx::import_model(exported(graph), {}));
    EXPECT_LE(steps_of(again).size(), steps_of(graph).size()) << "seed " << seed << '\n'
                                                              << to_string(graph) << "became\n"
                                                              << to_string(again);
  }
}

class Export : public GraphTest {
 protected:
  /// Exports `source`, checks its results, and returns the operators of `model`.
  std::string operators(const Graph& source) {
    model = exported(source);
    expect_same_results(onnx::import_model(model, {}), source);
    std::string text;
    for (const onnx::Node& node : model.nodes) text += (text.empty() ? "" : " ") + node.op;
    return text;
  }
  std::string operators(ValueId y) {
    graph.outputs = {{"y", y}};
    return operators(without_dead_code(graph));
  }

  ValueId rounded(ValueId x, DType to = DType::kUint8) {
    const Affine affine{1.0F / 64, 100};
    return b.add(ops::Dequantize{affine}, {b.add(ops::Quantize{affine, to}, {x})});
  }

  /// Weights whose output channel i holds small multiples of 2^-i.
  ValueId quantized_weights(const Shape& shape, int bits) {
    const Tensor tensor({DType::kFloat32, shape});
    const int64_t channels = shape[0] * shape[1], length = tensor.count() / channels;
    Quantization quantization{{}, Ints(channels, 0), 1, bits};
    for (int i = 0; i < channels; ++i) quantization.scales.push_back(std::ldexp(1, -i));
    for (int64_t i = 0; i < tensor.count(); ++i) {
      tensor.ref().set(i, static_cast<double>(i * 7 % 16 - 8) * quantization.scales[i / length]);
    }
    const ValueId value = b.constant(tensor);
    graph.values[value].quantization = quantization;
    return value;
  }

  onnx::Model model;
};

TEST_F(Export, WritesPointwiseLayersAsConvolutionsWithoutTransposes) {
  const ValueId x = conv(input({2, 3, 9, 9}), 8, 3);
  const ValueId wide = relu(conv(x, 16, 1));
  const ValueId gate =
      b.reshape(b.add(Op::kReduceMean, {b.reshape(wide, {32, 49})}), {2, 16, 1, 1});
  const ValueId gated =
      b.elementwise(Op::kMul, {wide, b.activate(conv(gate, 16, 1), {Op::kSigmoid})});
  const ValueId sum = b.add(Op::kAdd, {conv(gated, 8, 1), x});
  steps({conv(b.slice(conv(sum, 6, 1, {.strides = {2, 2}}), 1, 2, 4), 5, 1)});
  EXPECT_EQ(operators(canonical),
            "Conv Conv Relu GlobalAveragePool Conv Sigmoid Mul Conv Add Conv Slice Conv");
}

TEST_F(Export, KeepsGeluAttentionAndLayerNormRecognisable) {
  const ValueId normal = b.add(ops::LayerNorm{1e-5}, {input({5, 8}), weights({8}), weights({8})});
  const auto heads = [&] {
    return b.transpose(b.reshape(linear(normal, 8), {5, 2, 4}), {1, 0, 2});
  };
  const ValueId attended = b.add(
      ops::Attention{0.5}, {heads(), heads(), heads(), b.broadcast(weights({5, 5}), {2, 5, 5})});
  ValueId y = b.reshape(b.transpose(attended, {1, 0, 2}), {5, 8});
  for (const Activation& f : {Activation{Op::kGelu}, Activation{Op::kGeluTanh},
                              Activation{Op::kSilu, 1.7}, Activation{Op::kHardSwish, 0.2, 0.4}}) {
    y = b.activate(linear(y, 8), f);
  }
  steps({y});
  operators(canonical);
  EXPECT_EQ(steps_of(optimized(onnx::import_model(model, {}))), steps_of(canonical));
}

TEST_F(Export, DequantizesRightInFrontOfAGemm) {
  const ValueId rows = b.reshape(b.transpose(rounded(input({2, 4, 3})), {2, 1, 0}), {6, 4});
  b.set_sources({"classifier", "its_bias"});
  EXPECT_EQ(operators(b.add(Op::kLinear, {rows, quantized_weights({1, 3, 4}, 8), weights({3})})),
            "QuantizeLinear Transpose Reshape DequantizeLinear DequantizeLinear Gemm");
  EXPECT_EQ(model.nodes.back().name, "classifier");
  EXPECT_EQ(model.initializers.at("classifier.weight").type(), (TensorType{DType::kInt8, {3, 4}}));
  EXPECT_EQ(model.opset, 18);
}

TEST_F(Export, PutsTheScalesOfATransposedConvolutionOnAxisOne) {
  operators(b.add(Op::kConvTranspose,
                  {input({1, 3, 4, 4}), quantized_weights({1, 5, 3, 2, 2}, 8), weights({5})}));
  EXPECT_EQ(model.nodes[0].op, "DequantizeLinear");
  EXPECT_EQ(model.nodes[0].attributes.integer("axis"), 1);
}

TEST_F(Export, KeepsAScaleForEachChannelOfAGroupedTransposedConvolution) {
  EXPECT_THAT(
      operators(b.add(Op::kConvTranspose,
                      {input({1, 4, 3, 3}), quantized_weights({2, 3, 2, 2, 2}, 8), weights({6})})),
      ::testing::StartsWith("DequantizeLinear"));
}

TEST_F(Export, PacksFourBitWeights) {
  operators(b.add(Op::kLinear, {input({2, 5}), quantized_weights({1, 3, 5}, 4), weights({3})}));
  EXPECT_EQ(model.packed.at("Linear.weight"), onnx::kInt4);
  EXPECT_EQ(model.opset, 21);
}

TEST_F(Export, NeedsANewOpsetForSixteenBits) {
  EXPECT_EQ(operators(rounded(input({7}), DType::kUint16)), "QuantizeLinear DequantizeLinear");
  EXPECT_EQ(model.opset, 21);
}

TEST_F(Export, NeedsANewOpsetWhereAPoolDropsItsLastWindow) {
  operators(
      b.add(ops::Pool{Op::kMaxPool, {1, 1}, {.strides = {2, 2}}, true}, {input({1, 1, 2, 2})}));
  EXPECT_EQ(model.opset, 22);
}

TEST_F(Export, GathersAViewWhoseWindowsOverlap) {
  EXPECT_EQ(operators(b.view(input({6}), {4, 3}, Layout({Mode{4, 1}, Mode{3, 1}}))), "Gather");
}

TEST_F(Export, RefusesAPrimitiveThatOnnxLacks) {
  EXPECT_THROW(operators(b.activate(input({3}), {Op::kScaledTanh, 1, 2})), UnsupportedError);
}

TEST_F(Export, NamesEachOutputThatSharesAValue) {
  const ValueId x = input({}), y = relu(x);
  graph.outputs = {{"a", y}, {"b", y}, {"c", x}, {"d", weights({2})}};
  EXPECT_EQ(operators(graph), "Relu Identity Identity Identity");
  EXPECT_EQ(model.outputs[0].shape, Shape{});
}

}  // namespace
}  // namespace edgewise::testing
