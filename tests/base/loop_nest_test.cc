#include "base/loop_nest.h"

#include <gtest/gtest.h>

#include "support/random_layout.h"

namespace edgewise::testing {
namespace {

TEST(LoopNest, VisitsEachElementOnceInTheOrderOfTheFirstLayout) {
  Dice dice(1);
  int nested = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const Layout second = random_view(dice, dice.pick({1, 16, 24, 64}));
    const std::array layouts = {random_permutation(dice, second.count()), second,
                                random_permutation(dice, second.count()).shifted(7)};
    const std::optional<LoopNest> nest = LoopNest::over(layouts);
    if (!nest) continue;
    ++nested;
    ASSERT_EQ(nest->count(), second.count());
    for (int64_t i = 0; i < second.count(); ++i) {
      ASSERT_EQ(nest->at(layouts[0].at(i)),
                (Positions{layouts[0].at(i), layouts[1].at(i), layouts[2].at(i)}));
    }
  }
  EXPECT_GT(nested, 1000);
}

TEST(LoopNest, IsOneLoopOverLayoutsThatAgree) {
  const Layout layout = Layout::channels_last({2, 3, 4, 5});
  LoopNest nest = *LoopNest::over(std::array{layout, layout});
  EXPECT_EQ(nest.take_innermost().extent, 120);
  EXPECT_TRUE(nest.loops.empty());
  EXPECT_EQ(nest.take_innermost().extent, 1);
}

TEST(LoopNest, RefusesLayoutsWithIncompatibleCuts) {
  EXPECT_FALSE(LoopNest::over(
      std::array{Layout::transpose({2, 3}, {1, 0}), Layout::transpose({3, 2}, {1, 0})}));
}

TEST(LoopNest, HasNoIterationsForAnEmptyTensor) {
  EXPECT_EQ(LoopNest::over(std::array{Layout::identity(0), Layout::identity(0)})->count(), 0);
}

}  // namespace
}  // namespace edgewise::testing
