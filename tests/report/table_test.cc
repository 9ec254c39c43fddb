#include "report/table.h"

#include <gtest/gtest.h>

namespace edgewise {
namespace {

TEST(Table, AlignsByCharactersAndHidesControls) {
  Table table;
  table.add({{"name", "été"}, {"ms", "1.25", kRight}, {"note", "a\nb"}});
  table.add({{"name", "second"}, {"ms", "3", kRight}});
  EXPECT_EQ(table.text(),
            "name      ms  note\n"
            "été     1.25  a b\n"
            "second     3\n");
}

TEST(Table, CutsTheWidestTextBetweenCharacters) {
  Table table;
  table.add({{"a", "0123456789"}, {"b", "àéîõüàéîõüàéîõü/Conv"}});
  EXPECT_EQ(table.text(23), "a           b\n0123456789  àéî..ü/Conv\n");
}

TEST(Table, NeverCutsNumbers) {
  Table table;
  table.add({{"n", "123456789012", kRight}});
  EXPECT_EQ(table.text(4), "           n\n123456789012\n");
}

TEST(Table, GrowsAColumnWhenARowFirstNamesIt) {
  Table table;
  EXPECT_EQ(table.text(), "");
  table.add({{"a", "卷积"}});
  table.add({{"b", "1", kRight}}, {{"a", "x"}});
  EXPECT_EQ(table.text(), "a     b\n卷积\nx     1\n");
}

TEST(Table, KeepsTextAsTextOnAPage) {
  Table table;
  table.add({{"<a>", "{{b}}&\"\x1B"}, {"n", "1", kRight}});
  EXPECT_EQ(table.html(), R"(<table>
<tr><th class="text">&#60;a&#62;</th><th>n</th></tr>
<tr><td class="text">&#123;&#123;b}}&#38;&#34; </td><td>1</td></tr>
</table>)");
}

}  // namespace
}  // namespace edgewise
