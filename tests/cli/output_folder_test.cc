#include "files/output_folder.h"

#include <gtest/gtest.h>

#include <set>

#include "base/checksum.h"
#include "formats/data/file_testing.h"
#include "support/folder.h"

namespace edgewise::cli {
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

class OutputFolderTest : public ::testing::Test {
 protected:
  /// Each file holds the byte `value`.
  std::unique_ptr<OutputFolder> staged(size_t results, const std::vector<std::string>& outputs,
                                       const char* value) const {
    auto folder = std::make_unique<OutputFolder>(root, ResultsPlan{results, outputs});
    for (size_t i = 0; i < results; ++i) {
      for (const std::string& name : outputs) folder->add(i, {name, DType::kUint8, {}, value});
    }
    return folder;
  }

  std::map<fs::path, std::string> contents() const {
    std::map<fs::path, std::string> all;
    for (const fs::path& path : fs::recursive_directory_iterator(root)) {
      all[path] = is_directory(path) ? "" : read_file(path).text();
    }
    return all;
  }

  const testing::Folder above;
  const fs::path root = above / "new/out";
};

TEST_F(OutputFolderTest, FilesAppearOnCommit) {
  const auto folder = staged(1, {"head/y"}, "7");
  EXPECT_FALSE(fs::exists(root / "Result_0"));
  folder->commit();
  EXPECT_EQ(read_file(root / "Result_0/head/y.raw").text(), "7");
}

TEST_F(OutputFolderTest, LeavesNothingWithoutCommit) {
  staged(2, {"head/y"}, "7");
  EXPECT_TRUE(fs::is_empty(above.path()));
}

TEST_F(OutputFolderTest, AFailureInMidCommitPutsEverythingBack) {
  staged(3, {"y", "old/z"}, "1")->commit();
  auto expected = contents();
  auto later = staged(2, {"y", "new/w"}, "2");
  write_file(root / "Result_0/new", expected[root / "Result_0/new"] = "in the way");
  EXPECT_TRUE(is_refused("Result_0/new", [&] { later->commit(); }));
  later.reset();
  EXPECT_EQ(contents(), expected);
}

TEST_F(OutputFolderTest, AResultThatIsChangedDuringTheRunStays) {
  staged(2, {"y"}, "1")->commit();
  const auto later = staged(1, {"y"}, "2");
  write_file(root / "Result_1/y.raw", "9");
  EXPECT_EQ(later->commit(), std::vector{root / "Result_1"});
  EXPECT_EQ(read_file(root / "Result_1/y.raw").text(), "9");
}

TEST_F(OutputFolderTest, TakesOneWriterAtATime) {
  const auto first = staged(1, {"y"}, "1");
  EXPECT_TRUE(is_refused("another run", [&] { staged(1, {"y"}, "2"); }));
  first->commit();
  EXPECT_EQ(read_file(root / "Result_0/y.raw").text(), "1");
}

TEST_F(OutputFolderTest, ARecordCannotNameFilesOutside) {
  fs::create_directories(root);
  above.write("mine", "1");
  const uint64_t sum = checksum("1");
  write_file(root / kResultsRecordName,
             encode_results_record({{"../../mine", sum}, {above / "mine", sum}}));
  staged(1, {"y"}, "2")->commit();
  EXPECT_EQ(above.read("mine"), "1");
}

}  // namespace
}  // namespace edgewise::cli
