#include "backends/cpu/parts/ring.h"

#include <gmock/gmock.h>

#include "ops/pool.h"

namespace edgewise::testing {
namespace {

using ::testing::ElementsAre;

TEST(Scratch, KnowsWhatEachPartHolds) {
  const Scratch scratch(nullptr);
  EXPECT_TRUE(scratch.lacks(Scratch::kInputs, 0));
  EXPECT_FALSE(scratch.lacks(Scratch::kInputs, 0));
  EXPECT_TRUE(scratch.lacks(Scratch::kDerived, 0));
  EXPECT_TRUE(scratch.advances(Scratch::kInputs, 0, 3));
  EXPECT_FALSE(scratch.advances(Scratch::kInputs, 0, 5));
  EXPECT_FALSE(scratch.lacks(Scratch::kInputs, 5));
}

TEST(Ring, GoesOnOnlyFromTheLinesJustBeforeInTheSamePlane) {
  const Operand image{.type = {DType::kFloat32, {1, 4, 6, 5}}};
  const Step pool{.op = ops::Pool{Op::kMaxPool, {3, 3}, {.pads = Sizes(4, 1)}},
                  .inputs = {image},
                  .outputs = {image}};
  const cpu::Isa& isa = cpu::find_isa("portable");
  const cpu::Ring ring(isa, pool, cpu::Fold::kMax, isa.lanes, 1, 0);
  std::vector<float> scratch(ring.bytes() / sizeof(float));
  const Call call{{}, reinterpret_cast<std::byte*>(scratch.data())};
  const auto rows_made = [&](int64_t plane, const cpu::Range& lines) {
    Ints made;
    const auto make = [&](const cpu::Range& rows) {
      for (int64_t y = rows.first; y < rows.end(); ++y) made.push_back(y);
    };
    ring.slide(call, plane, lines, make, [](const cpu::Range&, cpu::RingArgs&) {});
    return made;
  };
  EXPECT_THAT(rows_made(0, {0, 2}), ElementsAre(0, 1, 2));
  EXPECT_THAT(rows_made(0, {2, 1}), ElementsAre(3));
  EXPECT_THAT(rows_made(1, {3, 1}), ElementsAre(2, 3, 4));
  EXPECT_THAT(rows_made(1, {5, 1}), ElementsAre(4, 5));
  EXPECT_THAT(rows_made(2, {0, 1}), ElementsAre(0, 1));
}

}  // namespace
}  // namespace edgewise::testing
