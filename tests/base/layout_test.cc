#include "base/layout.h"

#include <gmock/gmock.h>

#include <set>

#include "support/random_layout.h"

namespace edgewise::testing {
namespace {

using ::testing::ElementsAre;

constexpr int kTrials = 3000;

Layout any_layout(Dice& dice) { return random_view(dice, dice.pick({1, 12, 30, 64, 72})); }

TEST(Layout, SpellsViews) {
  EXPECT_THAT(positions(Layout::transpose({2, 3}, {1, 0})), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(positions(Layout::broadcast({2, 1}, {2, 2, 2})), ElementsAre(0, 0, 1, 1, 0, 0, 1, 1));
  EXPECT_THAT(positions(Layout::slice({2, 4}, 1, 3, 2, -2)), ElementsAre(3, 1, 7, 5));
  EXPECT_THAT(positions(Layout::channels_last({1, 2, 1, 3})), ElementsAre(0, 2, 4, 1, 3, 5));
  EXPECT_EQ(to_string(Layout::slice({2, 4}, 1, 1, 3)), "(2:4, 3:1)+1");
}

TEST(Layout, ComparesEqualWhenItMapsAlike) {
  EXPECT_EQ(Layout::transpose({1, 6, 1}, {2, 1, 0}), Layout::identity(6));
  EXPECT_EQ(Layout::channels_last({1, 3, 4, 5}), Layout::transpose({20, 3}, {1, 0}));
  EXPECT_EQ(Layout::slice({4, 5}, 1, 2, 0), Layout::identity(0));
  EXPECT_EQ(Layout(), Layout::identity(1));
}

TEST(Layout, AnswersAsItsPositionsDo) {
  Dice dice(1);
  for (int trial = 0; trial < kTrials; ++trial) {
    const Layout layout = any_layout(dice);
    SCOPED_TRACE(to_string(layout));
    const std::vector<int64_t> all = positions(layout);
    const std::set<int64_t> distinct(all.begin(), all.end());
    ASSERT_EQ(layout.count(), std::ssize(all));
    bool consecutive = true;
    for (int64_t i = 0; i < layout.count(); ++i) {
      ASSERT_EQ(layout.at(i), all[i]);
      consecutive = consecutive && all[i] == all[0] + i;
    }
    ASSERT_EQ(layout.first_position(), *distinct.begin());
    ASSERT_EQ(layout.end_position(), *distinct.rbegin() + 1);
    ASSERT_EQ(layout.repeats(), distinct.size() < all.size());
    ASSERT_EQ(layout.is_contiguous(), consecutive);
    ASSERT_EQ(layout.is_identity(), consecutive && all[0] == 0);

    const Layout compact = layout.compacted();
    ASSERT_EQ(compact.first_position(), 0);
    ASSERT_EQ(compact.end_position(), std::ssize(distinct));
    if (layout.is_permutation()) {
      ASSERT_EQ(compact, layout);
    }
  }
}

TEST(Layout, InvertsPermutations) {
  Dice dice(2);
  for (int trial = 0; trial < kTrials; ++trial) {
    const Layout layout = random_permutation(dice, 120);
    SCOPED_TRACE(to_string(layout));
    ASSERT_TRUE(layout.is_permutation());
    const Layout inverse = layout.inverse();
    for (int64_t i = 0; i < 120; ++i) ASSERT_EQ(inverse.at(layout.at(i)), i);
    ASSERT_EQ(layout.through(inverse), Layout::identity(120));
  }
}

TEST(Layout, ComposesAsItsPositionsDo) {
  Dice dice(3);
  int composed = 0;
  for (int trial = 0; trial < 5 * kTrials; ++trial) {
    const Layout layout = any_layout(dice), view = random_view(dice, layout.count());
    const std::optional<Layout> both = layout.through(view);
    if (!both) continue;
    ++composed;
    std::vector<int64_t> expected = positions(view);
    for (int64_t& position : expected) position = layout.at(position);
    ASSERT_EQ(positions(*both), expected) << to_string(layout) << " through " << to_string(view);
  }
  EXPECT_GT(composed, 4 * kTrials);
}

TEST(Layout, AlwaysComposesViewsThatKeepTheAxes) {
  Dice dice(4);
  for (int trial = 0; trial < kTrials; ++trial) {
    const Shape shape = dice.factors(720, 4);
    const Layout layout = Layout::ordered(shape, dice.permutation(4));
    const size_t axis = dice.index(4);
    const int64_t start = dice.between(0, shape[axis] - 1);
    const int64_t size = dice.between(1, shape[axis] - start);
    for (const Layout& view :
         {Layout::transpose(shape, dice.permutation(4)), Layout::slice(shape, axis, start, size),
          Layout::slice(shape, axis, start, ceil_div(size, 2), 2),
          Layout::slice(shape, axis, start, start + 1, -1)}) {
      ASSERT_TRUE(layout.through(view)) << to_string(layout) << " through " << to_string(view);
    }
  }
}

TEST(Layout, RefusesViewsThatCutAcrossItsDigits) {
  const Layout transposed = Layout::transpose({2, 3}, {1, 0});
  EXPECT_FALSE(transposed.through(transposed));
  EXPECT_FALSE(transposed.rows(3));
  EXPECT_FALSE(transposed.strides({2, 3}));
}

TEST(Layout, SplitsIntoRows) {
  Dice dice(5);
  int split = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const Layout layout = any_layout(dice);
    const int64_t length = dice.divisor(layout.count());
    const std::optional<Layout::Rows> rows = layout.rows(length);
    if (!rows) continue;
    ++split;
    ASSERT_EQ(rows->within.count(), length);
    for (int64_t i = 0; i < layout.count(); ++i) {
      ASSERT_EQ(rows->starts.at(i / length) + rows->within.at(i % length), layout.at(i))
          << to_string(layout) << " in rows of " << length;
    }
  }
  EXPECT_GT(split, kTrials / 2);
}

TEST(Layout, RecoversItsStrides) {
  Dice dice(6);
  for (int trial = 0; trial < kTrials; ++trial) {
    const Shape shape = dice.factors(360, 4);
    const Layout layout = Layout::ordered(shape, dice.permutation(4));
    const std::optional<Dims> strides = layout.strides(shape);
    ASSERT_TRUE(strides) << to_string(layout);
    ASSERT_EQ(Layout::strided(shape, *strides), layout);
  }
}

}  // namespace
}  // namespace edgewise::testing
