#include "formats/data/raw.h"

#include <gtest/gtest.h>

#include "file_testing.h"

namespace edgewise {
namespace {

Tensor six_bytes_as(DType dtype, const Shape& shape) {
  return decode_raw(bytes_of("\1\1\2\1\3\1"), {dtype, shape});
}

TEST(Raw, ReadsLittleEndianElements) {
  EXPECT_EQ(six_bytes_as(DType::kInt16, {1, 3}).ints(), (std::vector<int64_t>{257, 258, 259}));
}

TEST(Raw, ReadsAnEmptyTensor) { EXPECT_EQ(decode_raw({}, {DType::kFloat32, {0, 3}}).count(), 0); }

TEST(Raw, TakesOneDynamicSizeFromTheFile) {
  EXPECT_EQ(six_bytes_as(DType::kUint8, {kDynamic, 2}).shape(), (Shape{3, 2}));
  EXPECT_TRUE(is_refused("multiple of 4", [] { six_bytes_as(DType::kUint8, {kDynamic, 4}); }));
  EXPECT_TRUE(is_refused("--shape", [] { six_bytes_as(DType::kUint8, {kDynamic, kDynamic}); }));
}

TEST(Raw, RefusesTooFewOrTooManyBytes) {
  EXPECT_TRUE(is_refused("float32[2] takes 8", [] { six_bytes_as(DType::kFloat32, {2}); }));
  EXPECT_TRUE(is_refused("it has 6 bytes", [] { six_bytes_as(DType::kFloat32, {1}); }));
}

}  // namespace
}  // namespace edgewise
