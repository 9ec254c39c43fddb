#include <gtest/gtest.h>

#include "file_testing.h"
#include "formats/data/tensor_data.h"

namespace edgewise {
namespace {

Tensor six_bytes_as(DType dtype, const std::vector<int64_t>& shape) {
  return borrow_tensor(decode_raw(bytes_of("\1\1\2\1\3\1"), {"x", dtype, shape}).view()).copy();
}

TEST(Raw, ReadsLittleEndianElements) {
  EXPECT_EQ(six_bytes_as(DType::kInt16, {1, 3}).ints(), (std::vector<int64_t>{257, 258, 259}));
}

TEST(Raw, ReadsAnEmptyTensor) {
  EXPECT_EQ(decode_raw({}, {"x", DType::kFloat32, {0, 3}}).shape, (std::vector<int64_t>{0, 3}));
}

TEST(Raw, TakesOneDynamicSizeFromTheFile) {
  EXPECT_EQ(six_bytes_as(DType::kUint8, {kDynamic, 2}).shape(), (Shape{3, 2}));
  EXPECT_TRUE(is_refused("multiple of 4", [] { six_bytes_as(DType::kUint8, {kDynamic, 4}); }));
  EXPECT_TRUE(is_refused("--shape", [] { six_bytes_as(DType::kUint8, {kDynamic, kDynamic}); }));
}

TEST(Raw, RefusesTooFewOrTooManyBytes) {
  EXPECT_TRUE(is_refused("float32[2] takes 8", [] { six_bytes_as(DType::kFloat32, {2}); }));
  EXPECT_TRUE(is_refused("it has 6 bytes", [] { six_bytes_as(DType::kFloat32, {1}); }));
}

TEST(Raw, GuessesAtTheTypeOfAFileOfAnotherSize) {
  EXPECT_TRUE(is_refused("is it uint8?", [] { six_bytes_as(DType::kFloat32, {2, 3}); }));
  const Bytes four = bytes_of("1234");
  EXPECT_TRUE(is_refused("is it float32?", [&] { decode_raw(four, {"x", DType::kUint8, {1}}); }));
  EXPECT_TRUE(is_refused("one item of the batch, or uint8?", [&] {
    decode_raw(four, {"x", DType::kFloat32, {4, 1}});
  }));
  EXPECT_FALSE(is_refused("?", [] { six_bytes_as(DType::kFloat32, {5}); }));
}

}  // namespace
}  // namespace edgewise
