#include "quantize/rounding.h"

#include <cmath>

#include "support/graph_test.h"

namespace edgewise::quant {
namespace {

class RoundingTest : public testing::GraphTest {
 protected:
  const Tensor& operand(size_t index) const { return *graph.constant(layer().inputs[index]); }
  const Node& layer() const { return graph.nodes.back(); }
};

TEST_F(RoundingTest, PatchesFollowGroupsStridesAndPadding) {
  b.add(ops::Convolution{.geometry = {.strides = {2, 1}, .pads = {1, 0, 1, 1}}},
        {input({2, 4, 7, 6}), weights({2, 3, 2, 3, 2}), b.filled({DType::kFloat32, {6}}, 0)});
  graph.outputs.push_back({"y", layer().outputs[0]});
  const std::vector<Tensor> x = testing::random_inputs(graph, 1);
  const Tensor y = interpret(graph, x)[0];
  PatchMoments moments(graph, layer(), 64);
  const Tensor rows = x[0].view({2, 7, 6, 4}, Layout::transpose({2, 4, 42}, {0, 2, 1})).dense();
  moments.add(rows, 1000);
  ASSERT_EQ(moments.patches(), 48);

  // A filter times the moments of its patches gives the moments of its output.
  for (int64_t filter = 0; filter < 6; ++filter) {
    double mean = 0, variance = 0, sum = 0, squares = 0;
    const auto weight = [&](int64_t k) { return operand(1).get(filter * 12 + k); };
    for (int64_t i = 0; i < 12; ++i) {
      mean += weight(i) * moments.mean(filter / 3, i);
      for (int64_t j = 0; j <= i; ++j) {
        variance += (i == j ? 1 : 2) * weight(i) * weight(j) *
                    moments.covariance(moments.blocks()[filter / 3], i, j);
      }
    }
    for (int64_t i = 0; i < 48; ++i) {
      const double value = y.get((i / 24 * 6 + filter) * 24 + i % 24);
      sum += value;
      squares += value * value;
    }
    EXPECT_NEAR(mean, sum / 48, 1e-5);
    EXPECT_NEAR(variance, squares / 48 - mean * mean, 1e-4);
  }
}

TEST_F(RoundingTest, WeightsLieOnTheirGrids) {
  linear(input({200, 100}), 5);
  PatchMoments moments(graph, layer(), 64);
  moments.add(testing::random_inputs(graph, 1)[0], 200);
  for (const int bits : {4, 8}) {
    const RoundedLayer rounded = round_layer(operand(1), operand(2), moments, {.bits = bits});
    for (int64_t i = 0; i < rounded.weights.count(); ++i) {
      const double steps = rounded.weights.get(i) / rounded.scales[i / 100];
      ASSERT_NEAR(steps, std::round(steps), 1e-4);
      ASSERT_LT(std::abs(std::round(steps)), 1 << (bits - 1));
    }
  }
}

}  // namespace
}  // namespace edgewise::quant
