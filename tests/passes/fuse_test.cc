#include "ops/pool.h"
#include "support/graph_test.h"

namespace edgewise::testing {
namespace {

class Fuse : public GraphTest {
 protected:
  ValueId batch_norm(ValueId y) {
    const Shape channels = {b.shape(y)[1], 1, 1};
    return b.elementwise(Op::kAdd,
                         {b.elementwise(Op::kMul, {y, weights(channels)}), weights(channels)});
  }
  ValueId padded(double value) {
    return b.add(ops::Pad{{0, 0, 1, 2, 0, 0, 1, 0}}, {x, b.filled({}, value)});
  }

  const ValueId x = input({2, 4, 5, 5});
  const Geometry same = {.pads = {1, 1, 1, 1}};
};

TEST_F(Fuse, MakesOneNodeOfAResidualBlockAndKeepsItsNames) {
  b.set_sources({"conv"});
  ValueId y = conv(x, 4, 3, same);
  b.set_sources({"norm"});
  y = batch_norm(y);
  b.set_sources({"add"});
  y = b.add(Op::kAdd, {x, y});
  b.set_sources({"relu"});
  ASSERT_EQ(steps({relu(y)}), "Conv+addend+Clip");
  EXPECT_THAT(canonical.nodes[0].sources, ::testing::ElementsAre("conv", "norm", "add", "relu"));
}

TEST_F(Fuse, ReachesAPointwiseConvolutionThroughItsViews) {
  EXPECT_EQ(steps({relu(b.add(Op::kAdd, {batch_norm(conv(x, 4, 1)), x}))}), "Linear+addend+Clip");
}

TEST_F(Fuse, LeavesSharedWeightsUnchanged) {
  const std::vector<ValueId> inputs = {x, weights({1, 3, 4, 3, 3}), weights({3})};
  EXPECT_EQ(steps({batch_norm(b.add(Op::kConv, inputs)), batch_norm(b.add(Op::kConv, inputs))}),
            "Conv Conv");
}

TEST_F(Fuse, KeepsAValueThatIsReadElsewhere) {
  const ValueId y = conv(x, 4, 3);
  EXPECT_EQ(steps({y, relu(y)}), "Conv Clip");
  EXPECT_EQ(steps({y, batch_norm(y)}), "Conv Mul Add");
  EXPECT_EQ(steps({b.add(Op::kAdd, {y, y})}), "Conv Add");
}

TEST_F(Fuse, MovesNothingAcrossAnActivationOrAResidual) {
  const ValueId y = conv(x, 4, 3, same);
  EXPECT_EQ(steps({batch_norm(relu(y))}), "Conv+Clip Mul Add");
  EXPECT_EQ(steps({b.add(Op::kAdd, {relu(y), x})}), "Conv+Clip Add");
  EXPECT_EQ(steps({b.with_scalar(Op::kMul, b.add(Op::kAdd, {y, x}), 2)}), "Conv+addend Mul");
}

TEST_F(Fuse, FoldsOnlyFiniteFactorsThatFollowTheChannels) {
  const ValueId y = conv(x, 5, 3, same);
  EXPECT_EQ(steps({b.elementwise(Op::kDiv, {y, weights({5, 1, 1})})}), "Conv");
  EXPECT_EQ(steps({b.elementwise(Op::kMul, {y, weights({5})})}), "Conv Mul");
  EXPECT_EQ(steps({b.elementwise(Op::kSub, {weights({5, 1, 1}), y})}), "Conv Sub");
  EXPECT_EQ(steps({b.with_scalar(Op::kDiv, y, 0)}), "Conv Div");
}

TEST_F(Fuse, FoldsZeroPaddingWhereZerosAreWhatTheWindowSees) {
  EXPECT_EQ(steps({conv(padded(0), 4, 3, same)}), "Conv");
  EXPECT_EQ(steps({b.add(ops::Pool{Op::kAveragePool, {2, 2}}, {padded(0)})}), "AveragePool");
  EXPECT_EQ(steps({b.add(ops::Pool{Op::kMaxPool, {2, 2}}, {padded(0)})}), "Concat Concat MaxPool");
  EXPECT_EQ(steps({conv(padded(1), 4, 3)}), "Concat Concat Conv");
}

TEST_F(Fuse, WritesATransposedConvolutionAsAnOrdinaryOne) {
  const auto upsampled = [&](int64_t size, const Sizes& pads) {
    return relu(
        batch_norm(b.add(ops::Convolution{Op::kConvTranspose, {.strides = {2, 2}, .pads = pads}},
                         {x, weights({1, 3, 4, size, size}), weights({3})})));
  };
  EXPECT_EQ(steps({upsampled(2, {0, 0, 0, 0})}), "Linear+Clip");
  EXPECT_EQ(steps({upsampled(4, {1, 1, 0, -1})}), "Conv+Clip");
}

}  // namespace
}  // namespace edgewise::testing
