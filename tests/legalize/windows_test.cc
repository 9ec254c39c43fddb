#include "ops/pool.h"
#include "support/dice.h"
#include "support/graph_test.h"
#include "support/programs.h"

namespace edgewise::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class Windows : public GraphTest {
 protected:
  Window random_window(size_t rank) {
    Window window;
    while (window.size() < rank) {
      const int64_t size = dice.between(1, 3);
      window.push_back({size, dice.between(1, 3), dice.between(1, 2), dice.between(0, size - 1),
                        dice.between(0, size - 1)});
    }
    return window;
  }

  ValueId random_image(int64_t channels, const Window& window) {
    Shape shape = {dice.between(1, 2), channels};
    for (const Slide& slide : window) shape.push_back(slide.reach() + dice.between(0, 2));
    return input(shape);
  }

  /// With or without a residual and an activation.
  ValueId random_conv(size_t rank, bool computed_weights) {
    const Window window = random_window(rank);
    Shape filters = {dice.between(1, 2), dice.between(1, 2), dice.between(1, 2)};
    const ValueId x = random_image(filters[0] * filters[2], window);
    for (const Slide& slide : window) filters.push_back(slide.size);
    ValueId y = b.add(Op(dice.pick({Op::kConv, Op::kConvTranspose})).with(window),
                      {x, computed_weights ? input(filters) : weights(filters),
                       weights({filters[0] * filters[1]})});
    if (dice.one_in(2)) y = b.add(Op::kAdd, {y, input(b.shape(y))});
    return dice.one_in(2) ? relu(y) : y;
  }

  bool slides_over_a_volume() const {
    return std::ranges::any_of(canonical.nodes, [&](const Node& node) {
      return (node.op.as<ops::Convolution>() || node.op.as<ops::Pool>()) &&
             canonical.type(node.outputs[0]).rank() > 4;
    });
  }

  static constexpr int kGraphs = 40;
  Dice dice{1};
};

TEST_F(Windows, ConvolveVolumesPlaneByPlane) {
  for (int i = 0; i < kGraphs; ++i, graph = {}) {
    steps({random_conv(3, false)});
    EXPECT_FALSE(slides_over_a_volume()) << to_string(canonical);
  }
}

TEST_F(Windows, PoolVolumesInTwoSteps) {
  for (int i = 0; i < kGraphs; ++i, graph = {}) {
    const Window window = random_window(3);
    ops::Pool op = ops::Pool::of(Op::kMaxPool, window);
    op.ceil_mode = dice.between(0, 1) == 1;
    op.counts_pads = dice.between(0, 1) == 1;
    op.kind = dice.pick({Op::kMaxPool, Op::kAveragePool});
    EXPECT_EQ(steps({b.add(op, {random_image(2, window)})}),
              fmt::format("{0} {0}", name_of(op.kind)));
    EXPECT_FALSE(slides_over_a_volume());
  }
}

TEST_F(Windows, KeepAnInfinityWhereATransposedConvolutionPutsIt) {
  for (int i = 0; i < 5 * kGraphs; ++i, graph = {}) {
    Window window = random_window(dice.between(2, 3));
    for (Slide& slide : window) slide.stride = dice.between(1, 4);
    const int64_t outputs = dice.pick({2, 16});
    Shape shape = {2, outputs, 1};
    for (const Slide& slide : window) shape.push_back(slide.size);
    const ValueId x = random_image(2, window);
    const bool computed = dice.one_in(3), spoils_weights = dice.one_in(3);
    const Tensor filters = random_tensor({DType::kFloat32, shape}, i).copy();
    const Tensor image = random_tensor(b.type(x), i).copy();
    const Tensor& spoilt = spoils_weights ? filters : image;
    spoilt.data<float>()[dice.index(spoilt.count())] = INFINITY;
    const ValueId y =
        b.add(Op(Op::kConvTranspose).with(window),
              {x, computed ? input(shape) : b.constant(filters), weights({2 * outputs})});
    graph.outputs = {{"y", y}};
    const std::array both = {image, filters};
    const std::span<const Tensor> inputs(both.data(), graph.inputs.size());

    canonical = optimized(graph);
    const Program program = with_packed_weights(make_plan(canonical, portable_backend()));
    EXPECT_THAT(execute(program, portable_backend(), inputs)[0].floats(),
                ::testing::Pointwise(::testing::NanSensitiveDoubleNear(1e-5),
                                     interpret(graph, inputs)[0].floats()))
        << to_string(canonical);
    if (!spoils_weights) {
      EXPECT_EQ(std::ranges::count(canonical.nodes, Op::kConvTranspose, &Node::op), 0);
    }
  }
}

TEST_F(Windows, UnfoldConvolutionsWithComputedWeights) {
  for (int i = 0; i < kGraphs; ++i, graph = {}) {
    EXPECT_THAT(steps({random_conv(dice.between(1, 3), true)}), Not(HasSubstr("Conv")));
  }
}

}  // namespace
}  // namespace edgewise::testing
