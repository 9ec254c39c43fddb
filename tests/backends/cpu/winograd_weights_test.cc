#include "backends/cpu/parts/winograd.h"

#include <gtest/gtest.h>

#include "backends/cpu/kernel_cases.h"

namespace edgewise::testing {
namespace {

TEST(WinogradWeights, ComeBackRoundedWithExactZeros) {
  constexpr int64_t kOutputs = 8, kInputs = 4000, kFilters = kOutputs * kInputs;
  Dice dice(0);
  const Tensor weights = floats(dice, {1, kOutputs, kInputs, 3, 3}, 0.5, 0.6).copy();
  auto* original = weights.data<float>();
  for (int64_t i = 0; i < weights.count(); ++i) original[i] *= dice.pick({0.0F, 1.0F, 1.0F, -1.0F});
  for (const int side : {2, 4, 6}) {
    std::vector<float> panel(kFilters * (side + 2) * (side + 2)), taps(kFilters * 9);
    cpu::transform_winograd_weights(weights, side, kOutputs, panel.data());
    cpu::recover_winograd_weights(panel.data(), side, kFilters, taps.data());
    for (int64_t i = 0; i < weights.count(); ++i) {
      const float recovered =
          taps[(i % 9 * kInputs + i / 9 % kInputs) * kOutputs + i / 9 / kInputs];
      ASSERT_NEAR(recovered, original[i], original[i] == 0 ? 0 : 4e-6) << "F" << side << ", " << i;
    }
  }
}

}  // namespace
}  // namespace edgewise::testing
