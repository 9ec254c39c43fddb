#include "legalize/decompose.h"

#include "ops/convolution.h"
#include "support/graph_test.h"
#include "support/interpret.h"

namespace edgewise {
namespace {

class Decompose : public testing::GraphTest {
 protected:
  /// Checks that `changed` gives what the graph does, and lists its operators.
  std::string checked(const Graph& changed) {
    verify(changed);
    const std::vector<Tensor> inputs = testing::random_inputs(graph, 1);
    EXPECT_TRUE(testing::close(interpret(changed, inputs)[0], interpret(graph, inputs)[0], 1e-5));
    std::string text;
    for (const Node& node : changed.nodes) {
      if (node.op != Op::kView) text.append(text.empty() ? "" : " ") += node.op.name();
    }
    return text;
  }
  std::string checked(ValueId y, const Rule& rule) {
    graph.outputs = {{"y", y}};
    return checked(rewrite(graph, std::array{rule}));
  }
};

TEST_F(Decompose, UnfusedNodesGetTheirNamesBack) {
  const ValueId x = input({3, 4});
  b.set_sources({"layer", "bias", "sum", "clip"});
  graph.outputs = {{"y", b.add(Op(Op::kLinear).with(Activation{Op::kClip, 0, 1}),
                               {x, weights({1, 4, 4}), weights({4}), x})}};
  const Graph apart = unfuse(graph), clipped = unfuse(graph, true);
  ASSERT_EQ(checked(apart), "Linear Add Clip");
  EXPECT_THAT(apart.nodes[0].sources, ::testing::ElementsAre("layer", "bias"));
  EXPECT_EQ(apart.nodes[1].name(), "sum");
  EXPECT_EQ(apart.nodes[2].name(), "clip");
  ASSERT_EQ(checked(clipped), "Linear Add");
  EXPECT_THAT(clipped.nodes[1].sources, ::testing::ElementsAre("sum", "clip"));
}

TEST_F(Decompose, ActivationsKeepTheirResults) {
  const ValueId x = input({40});
  for (const Activation& f :
       {Activation{Op::kSilu, 1.7}, Activation{Op::kHardSwish, 0.2, 0.4}, Activation{Op::kGelu},
        Activation{Op::kGeluTanh}, Activation{Op::kSoftsign}, Activation{Op::kCosh}}) {
    const Rule all = decompose_activations([](const Activation&) { return true; });
    EXPECT_NE(checked(b.activate(x, f), all), name_of(f.kind));
  }
  EXPECT_EQ(checked(b.add(Op::kGelu, {x}), decompose_activations(is_nonstandard_gate)), "Gelu");
}

TEST_F(Decompose, AttentionKeepsItsResultsWithEveryGuard) {
  const auto heads = [&] { return b.transpose(input({3, 2, 4}), {1, 0, 2}); };
  constexpr float kOut = -INFINITY;
  const std::vector<float> rows = {kOut, kOut, kOut, 0.5F, kOut, -1e30F, -1e30F, -1e30F, -1e30F};
  const ValueId mask = b.broadcast(b.constant(Tensor::of_floats({3, 3}, rows)), {2, 3, 3});
  for (const ops::Attention& op :
       {ops::Attention{.scale = 0.5, .fill = -2}, ops::Attention{.zero_nan = true},
        ops::Attention{.cutoff = -1e20, .zero_nan = true}, ops::Attention{.zero_blind = true}}) {
    const ValueId y = b.add(op, {heads(), heads(), heads(), mask});
    EXPECT_THAT(checked(y, decompose_attention()), ::testing::HasSubstr("Softmax"));
    EXPECT_THAT(checked(y, decompose_attention({.splits_heads = true, .has_nans = false})),
                ::testing::EndsWith("Concat"));
  }
}

}  // namespace
}  // namespace edgewise
