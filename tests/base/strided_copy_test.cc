#include "base/strided_copy.h"

#include <gtest/gtest.h>

#include "support/random_layout.h"

namespace edgewise::testing {
namespace {

TEST(StridedCopy, MovesEveryElementAndTouchesNothingElse) {
  Dice dice(1);
  for (int trial = 0; trial < 1500; ++trial) {
    const Layout from = random_view(dice, dice.pick({1, 30, 64, 17 * 19, 20 * 36}));
    const Layout to = random_permutation(dice, from.count()).shifted(dice.between(0, 3));
    const int64_t size = dice.pick({1, 2, 4, 4, 8});
    // Both start one byte off their alignment.
    std::vector<uint8_t> source(1 + from.end_position() * size);
    for (uint8_t& byte : source) byte = dice.between(1, 255);
    std::vector<uint8_t> actual(1 + (to.end_position() + 4) * size), expected = actual;
    for (int64_t i = 0; i < from.count(); ++i) {
      std::copy_n(&source[1 + from.at(i) * size], size, &expected[1 + to.at(i) * size]);
    }
    copy_strided(&actual[1], to, &source[1], from, size);
    ASSERT_EQ(actual, expected) << to_string(from) << " to " << to_string(to) << ", size " << size;
  }
}

}  // namespace
}  // namespace edgewise::testing
