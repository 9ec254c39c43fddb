#include "base/tensor.h"

#include <gmock/gmock.h>

#include <cmath>

namespace edgewise {
namespace {

using ::testing::ElementsAre;

Tensor matrix() { return Tensor::of_floats({2, 3}, std::array<float, 6>{0, 1, 2, 3, 4, 5}); }

double stored(DType dtype, double value) { return Tensor::filled({dtype, {}}, value).get(0); }

TEST(Tensor, SharesStorageWithItsViews) {
  const Tensor original = matrix();
  const Tensor view = original.view({3, 2}, Layout::transpose({2, 3}, {1, 0}));
  EXPECT_EQ(view.storage(), original.storage());
  EXPECT_THAT(view.floats(), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_EQ(view.dense(), view);
  EXPECT_TRUE(view.dense().layout().is_identity());
  EXPECT_EQ(original.dense().storage(), original.storage());
  EXPECT_NE(original.copy().storage(), original.storage());
}

TEST(Tensor, CopiesWhenViewsDoNotCompose) {
  const Layout transposed = Layout::transpose({2, 3}, {1, 0});
  EXPECT_THAT(matrix().view({2, 3}, transposed).view({3, 2}, transposed).floats(),
              ElementsAre(0, 4, 3, 2, 1, 5));
}

TEST(Tensor, StoresOneValueWhenFilled) {
  EXPECT_EQ(Tensor::filled({DType::kFloat32, {1 << 16, 1 << 16}}, 2.5).uniform_value(), 2.5);
  EXPECT_EQ(matrix().uniform_value(), std::nullopt);
  EXPECT_EQ(Tensor().uniform_value(), std::nullopt);
}

TEST(Tensor, RefusesImpossibleShapes) {
  EXPECT_THROW(Tensor({DType::kFloat32, {2, -1}}), Error);
  EXPECT_THROW(Tensor({DType::kFloat32, {int64_t{1} << 32, int64_t{1} << 32}}), Error);
  EXPECT_THROW(Shape(kMaxRank + 1, 1), Error);
}

TEST(Tensor, KeepsEveryHalfPrecisionValue) {
  for (const DType dtype : {DType::kFloat16, DType::kBfloat16}) {
    for (uint32_t pattern = 0; pattern < 1 << 16; ++pattern) {
      const auto bits = static_cast<uint16_t>(pattern);
      const double value = load_float(dtype, &bits, 0);
      uint16_t again = 0;
      store_float(dtype, &again, 0, value);
      ASSERT_TRUE(std::isnan(value) ? std::isnan(load_float(dtype, &again, 0)) : again == bits)
          << name_of(dtype) << ' ' << pattern;
    }
  }
}

TEST(Tensor, ConvertsAsCastDoes) {
  EXPECT_EQ(stored(DType::kFloat16, 2049), 2048);
  EXPECT_EQ(stored(DType::kFloat16, 2051), 2052);
  EXPECT_EQ(stored(DType::kFloat16, 65519), 65504);
  EXPECT_EQ(stored(DType::kFloat16, 65520), HUGE_VAL);
  EXPECT_EQ(stored(DType::kBfloat16, 257), 256);
  EXPECT_EQ(stored(DType::kInt32, -2.9), -2);
  EXPECT_EQ(stored(DType::kInt8, 200), -56);
  EXPECT_EQ(stored(DType::kBool, 0.25), 1);
}

}  // namespace
}  // namespace edgewise
