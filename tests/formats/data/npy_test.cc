#include <gtest/gtest.h>

#include "file_testing.h"
#include "formats/data/tensor_data.h"

namespace edgewise {
namespace {

using namespace std::string_literals;

std::string npy_file(std::string_view header, std::string_view elements, char version = 1) {
  std::string file = "\x93NUMPY"s + version + '\0' + static_cast<char>(header.size());
  file.append(version == 1 ? 1 : 3, '\0');
  return file.append(header).append(elements);
}

std::string npy_header_of(std::string_view descr, std::string_view shape) {
  return fmt::format("{{'descr': {}, 'fortran_order': False, 'shape': {}, }}", descr, shape);
}

Tensor npy_tensor(std::string_view file) {
  return borrow_tensor(decode_npy(bytes_of(file)).view()).copy();
}

::testing::AssertionResult npy_is_refused(std::string_view cause, std::string_view file) {
  return is_refused(cause, [&] { npy_tensor(file); });
}

TEST(Npy, ReadsWhatItWritesForEveryTypeAndRank) {
  for (const DType dtype : kAllDTypes) {
    if (dtype == DType::kBfloat16) continue;
    for (const Shape& shape : {Shape{}, Shape{5}, Shape{2, 3, 4}, Shape{2, 0, 3}}) {
      const Tensor tensor({dtype, shape});
      for (int64_t i = 0; i < tensor.count(); ++i) tensor.ref().set_int(i, i + 1);
      std::string file = npy_header(dtype, Dims(shape));
      EXPECT_EQ(file.size() % 64, 0U);
      file.append(tensor.data<char>(), tensor.type().bytes());
      EXPECT_EQ(npy_tensor(file), tensor) << to_string(tensor.type());
    }
  }
}

TEST(Npy, ReadsEveryVersion) {
  for (const char version : {1, 2, 3}) {
    const std::string file = npy_file(npy_header_of("'|u1'", "(2,)"), "\7\5", version);
    EXPECT_EQ(npy_tensor(file).ints(), (std::vector<int64_t>{7, 5}));
  }
}

TEST(Npy, ReadsBigEndianFortranOrderFromOtherWriters) {
  const std::string file = npy_file(R"({"shape":(2L, 3L),"fortran_order":True,"descr":">i2"})",
                                    "\0\1\0\4\0\2\0\5\0\3\1\0"s);
  const Tensor tensor = npy_tensor(file);
  EXPECT_EQ(tensor.type(), (TensorType{DType::kInt16, {2, 3}}));
  EXPECT_EQ(tensor.ints(), (std::vector<int64_t>{1, 2, 3, 4, 5, 256}));
}

TEST(Npy, RefusesEveryTruncation) {
  const std::string file = npy_file(npy_header_of("'<i2'", "(2,)"), "abcd", 2);
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_TRUE(npy_is_refused(size < 6 ? "not a NumPy" : "truncated", file.substr(0, size)));
  }
}

TEST(Npy, SaysWhyItRefuses) {
  const auto file = [](std::string_view descr, std::string_view shape) {
    return npy_file(npy_header_of(descr, shape), "12345678");
  };
  EXPECT_TRUE(npy_is_refused("Python objects", file("'|O'", "(1,)")));
  EXPECT_TRUE(npy_is_refused("structured", file("[('a', '<f4')]", "(1,)")));
  EXPECT_TRUE(npy_is_refused("'<c8'", file("'<c8'", "(1,)")));
  EXPECT_TRUE(npy_is_refused("negative", file("'<f4'", "(-2,)")));
  EXPECT_TRUE(npy_is_refused("too large", file("'<f4'", "(4294967296, 4294967296)")));
  EXPECT_TRUE(npy_is_refused("corrupt", file("'<f4'", "(two,)")));
  EXPECT_TRUE(npy_is_refused("corrupt", npy_file("{'descr': '<f4'}", "")));
  EXPECT_TRUE(npy_is_refused("corrupt", npy_file("{'descr", "")));
  EXPECT_TRUE(npy_is_refused("version 4", npy_file("{}", "", 4)));
  EXPECT_TRUE(npy_is_refused(".npz", "PK\3\4"));
  EXPECT_TRUE(is_refused("bfloat16", [] { npy_header(DType::kBfloat16, {}); }));
}

}  // namespace
}  // namespace edgewise
