#include "formats/data/output_folder.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <set>

#include "file_testing.h"

namespace edgewise {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

TEST(TensorFileName, KeepsOrdinaryNames) {
  for (const std::string name : {"input.1", "save_infer_model/scale_0.tmp_1", "out:0", "a=b 猫"}) {
    EXPECT_EQ(tensor_file_name(name, 3, TensorFormat::kRaw), name + ".raw");
  }
  EXPECT_EQ(tensor_file_name("/fc/Gemm_output_0", 3, TensorFormat::kNpy),
            "_fc_Gemm_output_0~3.npy");
}

TEST(TensorFileName, GivesOddNamesDistinctFilesInsideTheFolder) {
  std::vector<std::string> names = {"",     ".",     "..",   "../a",  "a/../../b", "/a",
                                    "//a",  "_a~5",  "a//b", "a/",    "a.raw/b",   "a\\b",
                                    "a\nb", "a\0b"s, "./a",  "a/./b", "a/..",      "a"};
  names.emplace_back(300, 'x');
  names.emplace_back(301, 'x');
  std::set<fs::path> files;
  for (const std::string& name : names) {
    const fs::path file = tensor_file_name(name, files.size(), TensorFormat::kRaw);
    EXPECT_EQ(file, file.filename());
    EXPECT_LE(file.string().size(), 255U);
    EXPECT_EQ(file.extension(), ".raw");
    EXPECT_TRUE(files.insert(file).second) << file;
  }
}

class OutputFolderTest : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root); }

  static TensorView byte_tensor(std::string_view name, const char* value) {
    return {name, DType::kUint8, {}, value};
  }

  const fs::path root = fs::path(testing::TempDir()) / ("outputs-" + std::to_string(getpid()));
};

TEST_F(OutputFolderTest, FilesAppearOnCommit) {
  OutputFolder folder(root / "Result_0", TensorFormat::kRaw);
  const fs::path file = folder.add(byte_tensor("head/y", "7"));
  EXPECT_EQ(file, root / "Result_0/head/y.raw");
  EXPECT_FALSE(fs::exists(file));
  folder.commit();
  EXPECT_EQ(read_file(file).text(), "7");
}

TEST_F(OutputFolderTest, LeavesNothingWithoutCommit) {
  OutputFolder(root / "Result_0", TensorFormat::kNpy).add(byte_tensor("head/y", "7"));
  EXPECT_FALSE(fs::exists(root));
}

TEST_F(OutputFolderTest, AFailureKeepsEarlierFiles) {
  OutputFolder earlier(root, TensorFormat::kRaw);
  earlier.add(byte_tensor("y", "1"));
  earlier.commit();
  fs::create_directory(root / "z.raw");
  EXPECT_TRUE(is_refused("z.raw", [&] {
    OutputFolder later(root, TensorFormat::kRaw);
    later.add(byte_tensor("y", "2"));
    later.add(byte_tensor("z", "3"));
  }));
  EXPECT_EQ(read_file(root / "y.raw").text(), "1");
}

}  // namespace
}  // namespace edgewise
