#include "formats/data/labels.h"

#include <gtest/gtest.h>

#include "file_testing.h"

namespace edgewise {
namespace {

using namespace std::string_literals;
using Names = std::vector<std::string>;

TEST(Labels, ReadsFilesFromEverySystem) {
  for (const char* file : {"tabby cat\ndog", "tabby cat\r\ndog\r\n", "tabby cat\rdog\r",
                           "\xEF\xBB\xBFtabby cat\ndog\n", " tabby cat\t\ndog \n\n \n"}) {
    EXPECT_EQ(Labels(file).for_classes(2), (Names{"tabby cat", "dog"}));
  }
}

TEST(Labels, ReadsUtf16) {
  const Names names = {"é猫", "🐕"};
  EXPECT_EQ(Labels("\xFF\xFE\xE9\0\x2B\x73\n\0\x3D\xD8\x15\xDC"s).for_classes(2), names);
  EXPECT_EQ(Labels("\xFE\xFF\0\xE9\x73\x2B\0\n\xD8\x3D\xDC\x15"s).for_classes(2), names);
}

TEST(Labels, TheClassCountTellsWhatBlankLinesMean) {
  const Labels labels("\ncat\n\ndog\n\n");
  EXPECT_EQ(labels.for_classes(2), (Names{"cat", "dog"}));
  EXPECT_EQ(labels.for_classes(4), (Names{"", "cat", "", "dog"}));
  EXPECT_FALSE(labels.fit(3));
}

TEST(Labels, RefusesWhatItCouldMisread) {
  EXPECT_TRUE(is_refused("3 labels, but the model scores 2",
                         [] { Labels("background\ncat\ndog").for_classes(2); }));
  EXPECT_TRUE(is_refused("no labels", [] { return Labels(" \n"); }));
  EXPECT_TRUE(is_refused("not a text file", [] { return Labels("c\0a\0t\0"s); }));
}

}  // namespace
}  // namespace edgewise
