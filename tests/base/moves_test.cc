#include "base/moves.h"

#include <gtest/gtest.h>

#include <numeric>

#include "support/random_layout.h"

namespace edgewise::testing {
namespace {

Layout view_of(const Move& move, const Shape& from) {
  if (move.kind == Move::Kind::kTranspose) return Layout::transpose(from, move.order);
  if (move.kind == Move::Kind::kExpand) return Layout::broadcast(from, move.shape);
  if (move.kind == Move::Kind::kReshape) return Layout::identity(element_count(move.shape));
  Dims strides = row_major_strides(from);
  const int64_t offset =
      std::inner_product(strides.begin(), strides.end(), move.starts.begin(), int64_t{0});
  for (size_t axis = 0; axis < strides.size(); ++axis) strides[axis] *= move.steps[axis];
  return Layout::strided(move.shape, strides, offset);
}

/// Checks the moves for `view`, and counts their transposes. -1 if there are none to check.
int64_t check(int64_t count, const Layout& view, size_t max_rank) {
  const auto moves = view_as_moves({count}, view, {view.count()}, max_rank);
  if (!moves) return -1;
  Shape shape = {count};
  std::vector<int64_t> elements = positions(Layout::identity(count));
  for (const Move& move : *moves) {
    EXPECT_LE(move.shape.size(), max_rank);
    std::vector<int64_t> next = positions(view_of(move, std::exchange(shape, move.shape)));
    for (int64_t& index : next) index = elements.at(index);
    elements = std::move(next);
  }
  EXPECT_EQ(elements, positions(view)) << to_string(view);
  return std::ranges::count(*moves, Move::Kind::kTranspose, &Move::kind);
}

TEST(Moves, SpellRandomViewsWithinTheRank) {
  int spelled = 0;
  for (uint64_t seed = 0; seed < 400; ++seed) {
    Dice dice(seed);
    const Shape shape = {2, 3, 2, 2, 3, 2, 2};
    std::optional<Layout> view = Layout::transpose(shape, dice.permutation(shape.size()));
    if (seed % 2 == 1) view = view->through(random_view(dice, view->count()));
    if (view && check(element_count(shape), *view, 4 + seed / 2 % 2) >= 0) ++spelled;
  }
  EXPECT_GT(spelled, 250);
}

TEST(Moves, MergeAxesBeforeTheySplitATranspose) {
  const auto transposes = [](const Shape& shape, const Dims& order) {
    return check(element_count(shape), Layout::transpose(shape, order), 5);
  };
  EXPECT_EQ(transposes({2, 4, 7, 4, 7, 3}, {0, 1, 3, 2, 4, 5}), 1);
  EXPECT_EQ(transposes({2, 3, 2, 2, 5, 4}, {0, 1, 4, 2, 5, 3}), 1);
  EXPECT_EQ(transposes({2, 2, 2, 3, 5, 4}, {0, 3, 4, 1, 5, 2}), 1);
  EXPECT_EQ(transposes({2, 2, 2, 3, 5, 4}, {5, 4, 3, 2, 1, 0}), 2);
}

TEST(Moves, CannotSayWindowsThatOverlap) {
  EXPECT_EQ(check(6, Layout({Mode{4, 1}, Mode{3, 1}}), 5), -1);
}

}  // namespace
}  // namespace edgewise::testing
