#include "ops/resize.h"
#include "support/graph_test.h"

namespace edgewise::testing {
namespace {

using Views = GraphTest;

TEST_F(Views, APointwiseConvolutionWithComputedWeightsIsAMatMul) {
  EXPECT_EQ(steps({b.add(Op::kConv, {input({1, 3, 4, 5}), input({1, 2, 3, 1, 1}), weights({2})})}),
            "MatMul Add");
}

TEST_F(Views, CancelAroundElementwiseNodes) {
  const ValueId nhwc = b.transpose(input({1, 4, 8, 8}), {0, 2, 3, 1});
  const ValueId sum = b.elementwise(Op::kAdd, {nhwc, weights({8, 8, 4})});
  EXPECT_EQ(steps({b.transpose(relu(sum), {0, 3, 1, 2})}), "Add+Clip");
  EXPECT_EQ(views(), 0);
}

TEST_F(Views, MergeThroughAWindowPartition) {
  const auto swap_windows = [&](ValueId x, const Shape& split, const Shape& merged) {
    return b.reshape(b.transpose(b.reshape(x, split), {0, 2, 1, 3}), merged);
  };
  const ValueId windows = swap_windows(input({6, 8, 5}), {2, 3, 2, 20}, {4, 12, 5});
  EXPECT_EQ(steps({windows}), "");
  EXPECT_EQ(views(), 1);
  EXPECT_EQ(steps({swap_windows(windows, {2, 2, 3, 20}, {6, 8, 5})}), "");
  EXPECT_EQ(views(), 0);
}

TEST_F(Views, StayApartWhenTheyDoNotCompose) {
  const ValueId x = b.reshape(b.transpose(input({2, 3}), {1, 0}), {2, 3});
  EXPECT_EQ(steps({b.transpose(x, {1, 0})}), "");
  EXPECT_EQ(views(), 2);
}

TEST_F(Views, VanishFromALinearSpelledAsAConvolution) {
  const ValueId image = b.transpose(b.reshape(input({7, 12}), {1, 7, 1, 12}), {0, 3, 2, 1});
  EXPECT_EQ(steps({b.reshape(b.transpose(conv(image, 5, 1), {0, 3, 2, 1}), {7, 5})}), "Linear");
  EXPECT_EQ(views(), 0);
}

TEST_F(Views, SkipThePixelsThatAStridedPointwiseConvolutionSkips) {
  const ValueId x = input({2, 3, 7, 6});
  EXPECT_EQ(steps({conv(x, 4, 1, {.strides = {2, 3}})}), "Linear");
  EXPECT_EQ(steps({conv(x, 4, 1, {.pads = {1, 0, 0, 0}})}), "Conv");
}

TEST_F(Views, ReplaceOnlyResizesThatRepeatEachPixel) {
  const ValueId x = input({1, 2, 3, 4});
  const auto doubled = [&](ops::Resize::Rounding rounding) {
    return b.add(ops::Resize{.shape = {1, 2, 6, 8}, .scales = {1, 1, 2, 2}, .rounding = rounding},
                 {x});
  };
  EXPECT_EQ(steps({doubled(ops::Resize::Rounding::kPreferFloor)}), "");
  EXPECT_EQ(steps({doubled(ops::Resize::Rounding::kFloor)}), "Resize");
}

TEST_F(Views, AreSharedWhenRepeated) {
  const ValueId x = input({3, 4});
  const auto branch = [&](OpKind op) { return b.add(op, {b.transpose(x, {1, 0})}); };
  EXPECT_EQ(steps({branch(Op::kSoftmax), branch(Op::kReduceMax), branch(Op::kSoftmax)}),
            "Softmax ReduceMax");
  EXPECT_EQ(views(), 1);
}

}  // namespace
}  // namespace edgewise::testing
