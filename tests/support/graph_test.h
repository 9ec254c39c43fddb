#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "graph/builder.h"
#include "ops/convolution.h"
#include "support/interpret.h"
#include "support/random_graph.h"

namespace edgewise::testing {

/// For tests that write a float graph by hand, and look at what the passes make of it.
class GraphTest : public ::testing::Test {
 protected:
  ValueId input(const Shape& shape) {
    return graph.add_input(fmt::format("x{}", graph.inputs.size()), {DType::kFloat32, shape});
  }
  ValueId weights(const Shape& shape) {
    return b.constant(random_tensor({DType::kFloat32, shape}, graph.values.size()));
  }
  ValueId conv(ValueId x, int64_t outputs, int64_t size, const Geometry& geometry = {}) {
    return b.add(ops::Convolution{Op::kConv, geometry},
                 {x, weights({1, outputs, b.shape(x)[1], size, size}), weights({outputs})});
  }
  ValueId linear(ValueId x, int64_t outputs) {
    return b.add(Op::kLinear, {x, weights({1, outputs, b.shape(x)[1]}), weights({outputs})});
  }
  ValueId relu(ValueId x) { return b.activate(x, {Op::kClip, 0, HUGE_VAL}); }

  /// Sets `canonical`, and checks that it computes the same. Returns its nodes other than views,
  /// such as "Conv+addend+Clip Softmax", where an addend is a residual or a mask.
  std::string steps(const std::vector<ValueId>& outputs) {
    graph.outputs.clear();
    for (const ValueId y : outputs) graph.outputs.push_back({fmt::format("y{}", y), y});
    canonical = optimized(without_dead_code(graph));
    const std::vector<Tensor> inputs = random_inputs(graph, 1);
    const std::vector<Tensor> expected = interpret(graph, inputs);
    const std::vector<Tensor> actual = interpret(canonical, inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(close(actual[i], expected[i], 1e-5)) << to_string(canonical);
    }
    std::string text;
    for (const Node& node : canonical.nodes) {
      if (node.op == Op::kView) continue;
      text += fmt::format("{}{}", text.empty() ? "" : " ", node.op.name());
      if (node.op != Op::kConcat && node.inputs.size() == 4) text += "+addend";
      if (const Activation f = node.op.activation()) {
        text += fmt::format("+{}", name_of(f.kind));
      }
    }
    return text;
  }

  int64_t views() const { return std::ranges::count(canonical.nodes, Op::kView, &Node::op); }

  Graph graph;
  Builder b{graph};
  Graph canonical;
};

}  // namespace edgewise::testing
