#include "report/text.h"

#include <gtest/gtest.h>

namespace edgewise {
namespace {

TEST(Text, LosesWhatCouldSteerATerminal) {
  EXPECT_EQ(without_controls("a\x1B[2J\u009B1m\u2028é"), "a [2J 1m é");
  EXPECT_EQ(without_controls(std::string_view("\0\x7F\"\\\u00A0", 6)), "  \"\\\u00A0");
}

TEST(Text, RepairsStrayOverlongAndTruncatedSequences) {
  EXPECT_EQ(without_controls("\x9B|\xC0\x9B|\xE4\xB8"), "\uFFFD|\uFFFD\uFFFD|\uFFFD");
}

TEST(Text, CountsColumns) {
  EXPECT_EQ(display_width("卷积é\U0001F600"), 7U);
  EXPECT_EQ(shortened("一二三四五六七八", 9), "一..七八");
}

TEST(Text, BreaksLongLinesBetweenWords) {
  const std::string word(45, 'x');
  EXPECT_EQ(labelled("note", word + ' ' + word + " y"),
            "note     " + word + ' ' + word + "\n         y\n");
}

}  // namespace
}  // namespace edgewise
