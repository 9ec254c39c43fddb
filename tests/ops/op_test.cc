#include "ops/op.h"

#include <gmock/gmock.h>

#include <set>

#include "ops/chain.h"
#include "ops/index.h"
#include "ops/pool.h"
#include "ops/quantized.h"
#include "ops/recurrent.h"
#include "ops/rows.h"
#include "ops/sampling.h"
#include "support/dice.h"
#include "support/random_graph.h"

namespace edgewise::testing {
namespace {

std::string text_of(const Op& op) { return to_string(op.attributes()); }

TEST(Ops, AreEachReadBackByName) {
  for (size_t i = 1; i < std::size(kHasStruct<Activation>); ++i) {
    const Op op(static_cast<OpKind>(i));
    EXPECT_TRUE(Op::read(op.name(), op.attributes()) == op) << op.name();
  }
}

// Containers hold these names, and tuning caches and profiles are keyed by this very text.
TEST(Ops, KeepTheAttributesThatFilesHold) {
  const Geometry geometry = Geometry::of({{3, 2, 1, 1, 0}});
  const Activation clip{Op::kClip, 0, 6};
  const Op conv = ops::Convolution{Op::kConv, geometry, clip};
  const Op pool = ops::Pool::of(Op::kMaxPool, {{2, 2}});
  const std::pair<Op, std::string_view> cases[] = {
      {Op::kLinear, ""},
      {conv, "activation=Clip alpha=0 beta=6 dilations=[1] pads=[1,0] strides=[2]"},
      {ops::QConvolution{Op::kQLinear, {}, {}, 7, {0.5, 3}, {DType::kUint8, 1, 9}},
       "multiplier=1 padding=7 second_scale=0.5 second_zero_point=3 to=2 to_zero_point=9"},
      {ops::Chain{Op::kLinear, pool, {4, 5}},
       "first.op=Linear image=[4,5] second.ceil_mode=0 second.count_include_pad=0 "
       "second.dilations=[1] second.kernel_shape=[2] second.op=MaxPool second.pads=[0,0] "
       "second.strides=[2]"},
      {ops::View{{2, 3}, Layout::transpose({3, 2}, {1, 0})},
       "modes=[2,1,3,2] offset=0 shape=[2,3]"},
      {ops::Recurrent{Op::kRNN, {clip}, true},
       "f=Clip f_alpha=0 f_beta=6 input_forget=0 reverse=1"}};
  for (const auto& [op, text] : cases) {
    EXPECT_EQ(text_of(op), text);
    EXPECT_EQ(text_of(Op::read(op.name(), op.attributes())), text);
  }
}

TEST(Ops, RefuseAttributesThatMakeNoSense) {
  EXPECT_THROW(Op::read("Conv", {{"activation", "MatMul"}}), Error);
  EXPECT_THROW(Op::read("Concat", {{"axis", int64_t{-1}}}), Error);
  EXPECT_THROW(Op::read("Concat", {{"axis", 1.5}}), Error);
  EXPECT_THROW(Op::read("Resize", {{"mode", "area"}}), UnsupportedError);
  EXPECT_THROW(Op::read("Chain", {{"first.op", "Chain"}, {"second.op", "Conv"}}), Error);
  EXPECT_THROW(Op(Op::kConcat).get<ops::Gather>(), Error);
  EXPECT_THROW(Op(Op::kConcat).with(Activation{Op::kTanh}), Error);
}

Dims position_in(const Shape& shape, int64_t index) {
  Dims position = shape;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
    position[axis] = index % shape[axis];
  return position;
}

bool reads(const Region& region, const Dims& output, const Dims& input) {
  for (size_t axis = 0; axis < region.size(); ++axis) {
    const auto& [along, slide] = region[axis];
    if (along == Reach::kWhole) continue;
    const int64_t distance = input[axis] - slide.source(output[along], 0);
    if (distance < 0 || distance >= slide.reach()) return false;
  }
  return true;
}

/// Changes one element of each float input, and checks that only the results which read it change.
void check_regions(const Op& op, const TensorTypes& types, Dice& dice) {
  std::vector<Tensor> inputs;
  for (const TensorType& type : types) {
    inputs.push_back(is_float(type.dtype) ? random_tensor(type, dice.seed()) : Tensor(type));
  }
  const Tensor before = op.evaluate(inputs)[0];
  const Regions regions = op.regions(types);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!is_float(types[i].dtype)) continue;
    std::vector<Tensor> changed = inputs;
    const auto index = static_cast<int64_t>(dice.index(types[i].count()));
    (changed[i] = inputs[i].copy()).ref().set(index, 3);
    const Tensor after = op.evaluate(changed)[0];
    for (int64_t j = 0; j < after.count(); ++j) {
      if (!(std::abs(after.get(j) - before.get(j)) > 0)) continue;
      ASSERT_TRUE(
          reads(regions[i], position_in(after.shape(), j), position_in(types[i].shape, index)))
          << op.name() << ' ' << text_of(op) << ", input " << i;
    }
  }
}

TEST(Ops, ReadNothingOutsideTheirRegions) {
  Dice dice(1);
  std::set<OpKind> seen;
  for (uint64_t seed = 0; seed < 80; ++seed) {
    const Graph written = random_graph(seed), graph = seed % 2 == 0 ? written : optimized(written);
    for (const Node& node : graph.nodes) {
      seen.insert(node.op.kind());
      check_regions(node.op, graph.types(node.inputs), dice);
    }
  }
  EXPECT_THAT(seen, ::testing::IsSupersetOf({Op::kConv, Op::kConvTranspose, Op::kLinear,
                                             Op::kMatMul, Op::kAttention, Op::kMaxPool, Op::kConcat,
                                             Op::kPad, Op::kResize}));

  const auto floats = [](const Shape& shape) { return TensorType{DType::kFloat32, shape}; };
  const auto indices = [](const Shape& shape) { return TensorType{DType::kInt64, shape}; };
  const TensorType x = floats({2, 3, 4, 5});
  for (int round = 0; round < 20; ++round) {
    check_regions(ops::Gather{1}, {x, indices({2, 2})}, dice);
    check_regions(ops::GatherElements{2}, {x, indices({2, 3, 2, 5})}, dice);
    check_regions(ops::GatherND{1}, {x, indices({2, 6, 1})}, dice);
    check_regions(ops::ScatterElements{3}, {x, indices({2, 3, 4, 1}), floats({2, 3, 4, 1})}, dice);
    check_regions(Op::kScatterND, {x, indices({1, 2}), floats({1, 4, 5})}, dice);
    check_regions(Op::kCumSum, {floats({3, 4})}, dice);
    check_regions(Op::kGridSample, {x, floats({2, 3, 3, 2})}, dice);
  }
}

}  // namespace
}  // namespace edgewise::testing
