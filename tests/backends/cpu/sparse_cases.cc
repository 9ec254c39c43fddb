// Convolutions whose inputs a ReLU has been over.
#include <cmath>

#include "backends/cpu/kernel_cases.h"

namespace edgewise::testing {
namespace {

/// From rows without a zero to rows of nothing else.
Case rectified(Dice& dice, Case node) {
  const auto threshold = static_cast<float>(dice.pick({-1.0, 0.0, 0.0, 0.9}));
  for (float& x : std::span(node.inputs[0].data<float>(), node.inputs[0].count())) {
    if (x < threshold) x = x < -0.5F ? -0.0F : 0.0F;
  }
  node.fuse(dice.pick<Activation>({{}, {Op::kClip, 0, HUGE_VAL}, {Op::kSilu, 1}}));
  node.zeros = 0.5;
  return node;
}

Cases sparse_convolutions(Dice& dice) {
  Cases cases;
  for (int64_t columns = 8; columns <= 104; columns += 8) {
    const int64_t rows = dice.between(1, 5), depth = dice.pick({1, 7, 63, 64, 65, 131});
    cases.push_back(rectified(dice, weighted_case(dice, rows, {1, columns, depth})));
    if (dice.one_in(2)) cases.back().inputs.push_back(floats(dice, {rows, columns}));
  }
  cases.push_back(rectified(dice, weighted_case(dice, 300, {1, 16, 70})));
  cases.push_back(rectified(dice, weighted_case(dice, 9, {1, 200, 200})));
  cases.push_back(rectified(dice, weighted_case(dice, 60, {1, 296, 130})));
  cases.back().inputs.push_back(floats(dice, {60, 296}));
  for (const Slide& slide : {Slide{3, 2, 1, 1, 1}, Slide{2, 1, 2, 0, 3}}) {
    cases.push_back(rectified(dice, weighted_case(dice, 2, {1, 24, 5}, {9, 20}, {slide, slide})));
    cases.push_back(rectified(dice, weighted_case(dice, 1, {1, 104, 67}, {3, 4}, {slide, slide})));
  }
  return cases;
}

Cases extreme_sparse_convolutions(Dice& dice) {
  Cases cases;
  for (const float value : {NAN, INFINITY, -INFINITY, 1e-45F}) {
    for (const int64_t place : {0, 63, 64, 2 * 70 - 1}) {
      cases.push_back(rectified(dice, weighted_case(dice, 2, {1, 16, 70})));
      cases.back().inputs[0].data<float>()[place] = value;
    }
  }
  return cases;
}

}  // namespace

std::vector<Family> sparse_families() {
  return {{"SparseGemms", sparse_convolutions},
          {"ExtremeSparseGemms", extreme_sparse_convolutions}};
}

}  // namespace edgewise::testing
