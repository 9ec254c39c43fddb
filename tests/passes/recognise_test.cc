#include <numbers>

#include "support/graph_test.h"

namespace edgewise::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class Recognise : public GraphTest {
 protected:
  ValueId times(ValueId a, ValueId c) { return b.add(Op::kMul, {a, c}); }
  ValueId scaled(ValueId a, double factor) { return b.with_scalar(Op::kMul, a, factor); }
  ValueId plus(ValueId a, double term) { return b.with_scalar(Op::kAdd, a, term); }

  /// The mean along one axis of a cube, in which a wrong axis still fits.
  ValueId mean(ValueId cube, int64_t axis) {
    Dims order = {0, 1, 2};
    std::swap(order[axis], order[2]);
    const ValueId means = b.add(Op::kReduceMean, {b.reshape(b.transpose(cube, order), {16, 4})});
    return b.transpose(b.reshape(means, {4, 4, 1}), order);
  }
  ValueId normalized(int64_t mean_axis, int64_t variance_axis) {
    const ValueId centred = b.elementwise(Op::kSub, {x, mean(x, mean_axis)});
    const ValueId variance = mean(times(centred, centred), variance_axis);
    return b.elementwise(Op::kDiv, {centred, b.activate(plus(variance, 1e-5), {Op::kSqrt})});
  }

  const ValueId x = input({4, 4, 4});
};

TEST_F(Recognise, GeluHoweverItsFactorsAreGrouped) {
  const auto gate = [&](double slope) { return plus(b.activate(scaled(x, slope), {Op::kErf}), 1); };
  const double slope = 1 / std::numbers::sqrt2;
  EXPECT_EQ(steps({scaled(times(x, gate(slope)), 0.5)}), "Gelu");
  EXPECT_EQ(steps({times(gate(slope), scaled(x, 0.5))}), "Gelu");
  EXPECT_EQ(steps({times(x, b.with_scalar(Op::kDiv, gate(slope), 2))}), "Gelu");
  const auto inside = [&](double factor) {
    return times(x, plus(scaled(b.activate(scaled(x, slope), {Op::kErf}), factor), 0.5));
  };
  EXPECT_EQ(steps({inside(0.5)}), "Gelu");
  EXPECT_THAT(steps({inside(0.6)}), Not(HasSubstr("Gelu")));
  EXPECT_THAT(steps({scaled(times(x, gate(0.707)), 0.5)}), Not(HasSubstr("Gelu")));
  EXPECT_THAT(steps({scaled(times(x, gate(slope)), 0.6)}), Not(HasSubstr("Gelu")));
}

TEST_F(Recognise, GeluByTanh) {
  const ValueId cubic = b.add(Op::kAdd, {x, scaled(times(times(x, x), x), 0.044715)});
  const ValueId gate = plus(b.activate(scaled(cubic, 0.7978845608), {Op::kTanh}), 1);
  EXPECT_EQ(steps({times(scaled(x, 0.5), gate)}), "GeluTanh");
}

TEST_F(Recognise, SiluAndHardSwish) {
  EXPECT_EQ(steps({times(x, b.activate(scaled(x, 1.702), {Op::kSigmoid}))}), "Silu");
  EXPECT_EQ(steps({times(b.activate(x, {Op::kHardSigmoid, 0.2, 0.5}), x)}), "HardSwish");
  const ValueId relu6 = b.activate(plus(x, 3), {Op::kClip, 0, 6});
  EXPECT_EQ(steps({b.with_scalar(Op::kDiv, times(x, relu6), 6)}), "HardSwish");
}

TEST_F(Recognise, NoGateThatIsReadElsewhereOrGatesAnotherValue) {
  const ValueId gate = b.activate(x, {Op::kSigmoid});
  EXPECT_EQ(steps({times(x, gate), gate}), "Sigmoid Mul");
  EXPECT_EQ(steps({times(b.transpose(x, {1, 0, 2}), gate)}), "Sigmoid Mul");
}

TEST_F(Recognise, LayerNormAlongAnyAxisWithItsScaleAndBias) {
  for (const int64_t axis : {0, 1, 2}) {
    Shape along(3, 1);
    along[axis] = 4;
    const ValueId y = b.elementwise(Op::kMul, {normalized(axis, axis), weights(along)});
    EXPECT_EQ(steps({b.elementwise(Op::kAdd, {y, weights(along)})}), "LayerNorm") << axis;
  }
}

TEST_F(Recognise, NoLayerNormWhoseTwoMeansDisagree) {
  EXPECT_THAT(steps({normalized(1, 2)}), Not(HasSubstr("LayerNorm")));
  EXPECT_THAT(steps({normalized(2, 0)}), Not(HasSubstr("LayerNorm")));
}

}  // namespace
}  // namespace edgewise::testing
