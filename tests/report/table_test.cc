#include "report/table.h"

#include <gtest/gtest.h>

namespace edgewise {
namespace {

TEST(Table, AlignsByCharactersAndHidesControls) {
  Table table({{"name"}, {"ms", Align::kRight}, {"note"}});
  table.add_row({"été", "1.25", "a\nb"});
  table.add_row({"second", "3"});
  EXPECT_EQ(table.text(),
            "name      ms  note\n"
            "été     1.25  a b\n"
            "second     3\n");
}

TEST(Table, CutsTheWidestTextBetweenCharacters) {
  Table table({{"a"}, {"b"}});
  table.add_row({"0123456789", "àéîõüàéîõüàéîõü/Conv"});
  EXPECT_EQ(table.text(23), "a           b\n0123456789  àéî..ü/Conv\n");
}

TEST(Table, NeverCutsNumbers) {
  Table table({{"n", Align::kRight}});
  table.add_row({"123456789012"});
  EXPECT_EQ(table.text(4), "           n\n123456789012\n");
}

}  // namespace
}  // namespace edgewise
