#include "graph/builder.h"

#include "ops/movement.h"
#include "support/graph_test.h"

namespace edgewise::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

using Building = GraphTest;

auto refuses(const char* cause) { return ThrowsMessage<Error>(HasSubstr(cause)); }

TEST_F(Building, FoldsWhatDependsOnlyOnConstants) {
  const ValueId sizes = b.constant(Tensor::of_ints({3}, Ints{7, -7, (int64_t{1} << 60) + 2}));
  const ValueId y = b.concat({b.with_scalar(Op::kDiv, sizes, 2), b.slice(sizes, 0, 1, 1)}, 0);
  EXPECT_TRUE(graph.nodes.empty());
  EXPECT_THAT(graph.constant(y)->ints(), ElementsAre(3, -3, (int64_t{1} << 59) + 1, -7));
}

TEST_F(Building, AddsNoNodeForEmptyOrUnchangedValues) {
  const ValueId x = input({2, 3});
  EXPECT_EQ(b.concat({b.slice(x, 0, 0, 0), x}, 0), x);
  EXPECT_EQ(b.transpose(b.reshape(b.cast(x, DType::kFloat32), {2, 3}), {0, 1}), x);
  EXPECT_TRUE(graph.nodes.empty());
}

TEST_F(Building, SaysWhyANodeDoesNotFit) {
  const ValueId x = input({1, 3, 2, 2});
  EXPECT_THAT([&] { b.reshape(x, {5}); }, refuses("cannot reshape [1,3,2,2] to [5]"));
  EXPECT_THAT([&] { b.transpose(x, {0, 1, 1, 2}); }, refuses("not an order"));
  EXPECT_THAT([&] { b.slice(x, 1, 2, 2); }, refuses("do not fit"));
  EXPECT_THAT([&] { b.elementwise(Op::kAdd, {x, weights({3})}); }, refuses("do not broadcast"));
  EXPECT_THAT([&] { conv(x, 1, 3); }, refuses("a window of 3 does not fit"));
  EXPECT_THAT([&] { b.add(Op::kSoftmax, {x}); }, refuses("must have 2 dimensions"));
  EXPECT_THAT([&] { Op::read("Nonsense", {}); }, refuses("unknown primitive"));
  EXPECT_THAT([&] { b.view(x, {12}, Layout::identity(12).shifted(1)); }, refuses("outside"));
}

TEST_F(Building, IsVerifiedAfterAnEdit) {
  const ValueId x = input({2, 3}), first = relu(x), second = relu(first);
  graph.outputs.push_back({"y", second});
  verify(graph);

  Graph cyclic = graph, mistyped = graph;
  cyclic.nodes[0].inputs[0] = second;
  mistyped.values[first].type.shape = {3, 2};
  EXPECT_THAT([&] { verify(cyclic); }, refuses("read before it is defined"));
  EXPECT_THAT([&] { verify(mistyped); }, refuses("shape rule"));
}

TEST(CheckedLayout, RefusesNumbersThatWouldOverflow) {
  EXPECT_EQ(checked_layout(Ints{3, -2}, 4, 3, 5), Layout({Mode{3, -2}}, 4));
  EXPECT_THROW(checked_layout(Ints{3, -2}, 3, 3, 5), Error);
  EXPECT_THROW(checked_layout(Ints{5, int64_t{1} << 62}, 0, 5, 5), Error);
  EXPECT_THROW(checked_layout(Ints{-1, 1, -5, 1}, 0, 5, 5), Error);
  EXPECT_THROW(checked_layout(Ints{5}, 0, 1, 5), Error);
}

}  // namespace
}  // namespace edgewise::testing
