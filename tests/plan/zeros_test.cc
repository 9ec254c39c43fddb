#include "plan/zeros.h"

#include <gtest/gtest.h>

#include <cmath>

#include "ops/builder.h"

namespace edgewise::testing {
namespace {

/// For a Linear whose input has been through `activation`, and whose last weight is `weight`.
double zeros_after(const Activation& activation, float weight) {
  Graph graph;
  Builder b(graph);
  const ValueId x = b.activate(graph.add_input("x", {DType::kFloat32, {4, 3}}), activation);
  const Tensor weights =
      Tensor::of_floats({1, 2, 3}, std::array{1.0F, 2.0F, 3.0F, 4.0F, 5.0F, weight});
  const ValueId y =
      b.add("Linear", {x, b.constant(weights), b.constant(Tensor({DType::kFloat32, {2}}))});
  return skippable_zeros(graph, *graph.producer(y));
}

TEST(Zeros, AreExpectedOnlyAfterARectifier) {
  EXPECT_EQ(zeros_after({"Clip", 0, HUGE_VAL}, 1), 0.5);
  EXPECT_EQ(zeros_after({"Clip", 0, 6}, 1), 0.5);
  EXPECT_EQ(zeros_after({"Clip", -1, 1}, 1), 0);
  EXPECT_EQ(zeros_after({"Silu", 1}, 1), 0);
  EXPECT_EQ(zeros_after({}, 1), 0);
}

TEST(Zeros, AreNotSkippedWhereTheyWouldMakeANan) {
  for (const float weight : {INFINITY, -INFINITY, NAN}) {
    EXPECT_EQ(zeros_after({"Clip", 0, HUGE_VAL}, weight), 0);
  }
}

}  // namespace
}  // namespace edgewise::testing
