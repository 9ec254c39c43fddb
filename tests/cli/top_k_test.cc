#include "files/top_k.h"

#include <gtest/gtest.h>

#include "formats/data/file_testing.h"
#include "support/folder.h"

namespace edgewise::cli {
namespace {

using namespace std::string_literals;
using Names = std::vector<std::string>;

/// The name that the label file `text` gives each of so many classes.
Names labels_for(std::string_view text, int64_t classes) {
  const testing::Folder folder;
  folder.write("labels.txt", text);
  const std::vector<float> scores(classes);
  const TensorView output{"y", DType::kFloat32, {&classes, 1}, scores.data()};
  const Ranking ranking = rank_classes({&output, 1}, folder / "labels.txt", classes);
  Names names;
  for (const RankedClass& entry : ranking.items[0]) names.push_back(entry.label);
  return names;
}

TEST(Labels, ReadsFilesFromEverySystem) {
  for (const char* file : {"tabby cat\ndog", "tabby cat\r\ndog\r\n", "tabby cat\rdog\r",
                           "\xEF\xBB\xBFtabby cat\ndog\n", " tabby cat\t\ndog \n\n \n"}) {
    EXPECT_EQ(labels_for(file, 2), (Names{"tabby cat", "dog"}));
  }
}

TEST(Labels, ReadsUtf16) {
  const Names names = {"é猫", "🐕"};
  EXPECT_EQ(labels_for("\xFF\xFE\xE9\0\x2B\x73\n\0\x3D\xD8\x15\xDC"s, 2), names);
  EXPECT_EQ(labels_for("\xFE\xFF\0\xE9\x73\x2B\0\n\xD8\x3D\xDC\x15"s, 2), names);
}

TEST(Labels, TheClassCountTellsWhatBlankLinesMean) {
  const std::string file = "\ncat\n\ndog\n\n";
  EXPECT_EQ(labels_for(file, 2), (Names{"cat", "dog"}));
  EXPECT_EQ(labels_for(file, 4), (Names{"", "cat", "", "dog"}));
  EXPECT_TRUE(is_refused("2 labels", [&] { labels_for(file, 3); }));
}

TEST(Labels, RefusesWhatItCouldMisread) {
  EXPECT_TRUE(is_refused("3 labels, but the model scores 2",
                         [] { labels_for("background\ncat\ndog", 2); }));
  EXPECT_TRUE(is_refused("no labels", [] { labels_for(" \n", 2); }));
  EXPECT_TRUE(is_refused("not a text file", [] { labels_for("c\0a\0t\0"s, 2); }));
}

TEST(Labels, RefusesOtherEncodingsWithTheCure) {
  // Latin-1 within and at the end, an odd length of UTF-16, and a lone surrogate.
  for (const std::string& file : {"caf\xE9\ndog"s, "dog\ncaf\xE9"s, "\xFF\xFEx\0\n\0y"s,
                                  "\xFF\xFE\x3D\xD8\n\0y\0"s, "\xFF\xFEx\0\n\0y\0\x3D\xD8"s}) {
    EXPECT_TRUE(is_refused("save it as UTF-8", [&] { labels_for(file, 2); }));
  }
}

}  // namespace
}  // namespace edgewise::cli
