#include "backends/qnn/installation.h"

#include <gtest/gtest.h>

#include "support/folder.h"

namespace edgewise::testing {
namespace {

TEST(ChipTest, IsKnownByItsNumberAndNotItsCodeName) {
  const Folder folder;
  const auto name = [&] { return qnn::chip_name(folder / "."); };
  folder.write("machine", "PINEAPPLE\n");
  EXPECT_EQ(name(), "");
  for (const auto& [id, chip] : {std::pair{"519\n", "sm8550"},
                                 {"557\n", "sm8650"},
                                 {"618\n", "sm8750"},
                                 {"457\n", "soc457"},
                                 {"", ""}}) {
    folder.write("soc_id", id);
    EXPECT_EQ(name(), chip);
  }
}

}  // namespace
}  // namespace edgewise::testing
