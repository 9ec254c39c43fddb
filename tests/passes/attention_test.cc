#include <limits>

#include "ops/matmul.h"
#include "support/graph_test.h"

namespace edgewise::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

// Tokens and depth are equal, so that no mistaken axis is caught by its size.
constexpr int64_t kBatch = 2, kSize = 4, kHeads = 3;

class Attention : public GraphTest {
 protected:
  ValueId swapped(ValueId y) { return b.transpose(y, {0, 2, 1}); }
  ValueId matmul(ValueId left, ValueId right) { return b.add(Op::kMatMul, {left, right}); }
  ValueId softmax(ValueId y) {
    return b.reshape(b.add(Op::kSoftmax, {b.reshape(y, {b.shape(y)[0] * kSize, kSize})}),
                     b.shape(y));
  }
  ValueId scores() { return b.with_scalar(Op::kMul, matmul(q, swapped(k)), 0.5); }
  ValueId projection(ValueId tokens, int64_t width) {
    return b.reshape(linear(b.reshape(tokens, {kBatch * kSize, kSize}), width),
                     {kBatch, kSize, width});
  }
  ValueId head(ValueId queries, ValueId keys, ValueId values) {
    return matmul(softmax(matmul(queries, swapped(keys))), values);
  }

  const Shape shape = {kBatch, kSize, kSize};
  const ValueId q = input(shape), k = input(shape), v = input(shape);
};

TEST_F(Attention, IsFoundWhicheverWayItsProductsAreWritten) {
  for (const ValueId s : {scores(), swapped(matmul(k, swapped(q)))}) {
    EXPECT_EQ(steps({matmul(softmax(s), v)}), "Attention");
    EXPECT_EQ(steps({matmul(swapped(v), swapped(softmax(s)))}), "Attention");
  }
}

TEST_F(Attention, GathersTheScalesOfItsOperands) {
  const ValueId y = head(b.with_scalar(Op::kMul, q, 0.5), b.with_scalar(Op::kDiv, k, 4), v);
  ASSERT_EQ(steps({y}), "Attention");
  EXPECT_EQ(canonical.nodes[0].op.get<ops::Attention>().scale, 0.125);
}

TEST_F(Attention, TakesMasksThatAreAdded) {
  const ValueId once = b.elementwise(Op::kAdd, {scores(), weights({kSize, kSize})});
  const ValueId twice = b.elementwise(Op::kAdd, {weights({kBatch, 1, kSize}), once});
  EXPECT_EQ(steps({matmul(softmax(once), v)}), "Attention+addend");
  EXPECT_EQ(steps({matmul(softmax(twice), v)}), "Attention+addend");
  EXPECT_EQ(steps({matmul(softmax(swapped(twice)), v)}), "Attention+addend");
}

TEST_F(Attention, TakesMasksThatAreFilledIn) {
  const ValueId hidden = graph.add_input("hidden", {DType::kBool, {kBatch, kSize, 1}});
  const auto filled = [&](ValueId condition, double value, bool where_true) {
    const ValueId fill = b.filled({}, value), s = scores();
    return matmul(softmax(b.elementwise(Op::kWhere,
                                        {condition, where_true ? fill : s, where_true ? s : fill})),
                  v);
  };
  // The first condition hides whole rows, and the second columns.
  for (const ValueId condition : {hidden, swapped(hidden)}) {
    for (const bool where_true : {true, false}) {
      for (const double value :
           {-HUGE_VAL, double{std::numeric_limits<float>::lowest()}, -1e9, -1e4, 0.5}) {
        EXPECT_EQ(steps({filled(condition, value, where_true)}), "Where Attention+addend");
      }
    }
  }
}

TEST_F(Attention, KeepsHiddenWhatAWhereHides) {
  const auto along_keys = [&](const std::array<float, kSize>& values) {
    return b.constant(Tensor::of_floats({kSize}, values));
  };
  const ValueId keep = b.cast(along_keys({1, 1, 0, 1}), DType::kBool);
  const ValueId spoiled = b.elementwise(Op::kMul, {swapped(k), along_keys({1, 1, NAN, 1})});
  const auto hidden = [&](ValueId s, double value) {
    return b.elementwise(Op::kWhere, {keep, s, b.filled({}, value)});
  };
  const auto biased = [&](ValueId s) {
    return b.elementwise(Op::kAdd, {s, weights({kSize, kSize})});
  };
  const ValueId bad_bias = along_keys({0, 1, INFINITY, 2});
  for (const ValueId s :
       {hidden(matmul(q, spoiled), -HUGE_VAL), biased(hidden(matmul(q, spoiled), -3e38)),
        b.with_scalar(Op::kMul, hidden(matmul(q, spoiled), -1e20), 0.01),
        hidden(biased(matmul(q, spoiled)), -HUGE_VAL),
        hidden(b.elementwise(Op::kAdd, {scores(), bad_bias}), -HUGE_VAL)}) {
    EXPECT_THAT(steps({matmul(softmax(s), v)}), HasSubstr("Attention+addend"));
  }
}

TEST_F(Attention, TakesMasksThatAreSubtractedScaledOrClamped) {
  const auto masked = [&](OpKind op) {
    return b.elementwise(op, {scores(), weights({kSize, kSize})});
  };
  for (const ValueId s :
       {masked(Op::kSub), b.with_scalar(Op::kDiv, masked(Op::kAdd), 3),
        b.with_scalar(Op::kMax, masked(Op::kAdd), std::numeric_limits<float>::lowest())}) {
    EXPECT_EQ(steps({matmul(softmax(s), v)}), "Attention+addend");
  }
  EXPECT_THAT(steps({matmul(softmax(b.with_scalar(Op::kMax, masked(Op::kAdd), 0)), v)}),
              Not(HasSubstr("Attention")));
}

TEST_F(Attention, TakesAGuardAgainstQueriesWithNoKeys) {
  const ValueId mask =
      b.constant(Tensor::of_floats({kSize, 1}, std::array{0.F, -INFINITY, 1.F, 0.F}));
  const ValueId p = softmax(b.elementwise(Op::kAdd, {scores(), mask}));
  const ValueId is_nan = b.with_scalar(Op::kEqual, b.add(Op::kEqual, {p, p}), 0);
  EXPECT_EQ(steps({matmul(b.elementwise(Op::kWhere, {is_nan, b.filled({}, 0), p}), v)}),
            "Attention+addend");
}

TEST_F(Attention, IsNotASoftmaxOverTheQueries) {
  EXPECT_THAT(steps({matmul(swapped(softmax(scores())), v)}), Not(HasSubstr("Attention")));
}

TEST_F(Attention, LeavesProbabilitiesThatAreReadElsewhere) {
  const ValueId probabilities = softmax(scores());
  EXPECT_EQ(steps({matmul(probabilities, v), probabilities}), "MatMul Mul Softmax MatMul");
}

TEST_F(Attention, MergesProjectionsOfOneInput) {
  const auto of = [&](ValueId tokens) { return projection(tokens, kSize); };
  EXPECT_EQ(steps({head(of(q), of(q), of(q))}), "Linear Attention");
  EXPECT_EQ(steps({head(of(q), of(k), of(k))}), "Linear Linear Attention");
}

TEST_F(Attention, BatchesHeadsThatAreSlicedApart) {
  const auto wide = [&] { return projection(q, kHeads * kSize); };
  const std::array operands = {wide(), wide(), wide()};
  const auto sliced = [&](int64_t i) {
    const auto part = [&](size_t role) { return b.slice(operands[role], 2, i * kSize, kSize); };
    return head(part(0), part(1), part(2));
  };
  EXPECT_EQ(steps({b.concat({sliced(0), sliced(1), sliced(2)}, 2)}), "Linear Attention");
  EXPECT_EQ(steps({b.concat({sliced(2), sliced(1), sliced(0)}, 0)}), "Linear Attention");
  EXPECT_EQ(steps({b.concat({sliced(0), sliced(2), sliced(1)}, 2)}),
            "Linear Attention Attention Attention Concat");
}

TEST_F(Attention, BatchesHeadsThatHaveTheirOwnProjections) {
  const auto own = [&] {
    return head(projection(q, kSize), projection(q, kSize), projection(q, kSize));
  };
  EXPECT_EQ(steps({b.concat({own(), own(), own()}, 2)}), "Linear Attention");
}

}  // namespace
}  // namespace edgewise::testing
