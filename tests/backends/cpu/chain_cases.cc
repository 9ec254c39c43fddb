// Convolutions with a depthwise convolution or a pool after them.
#include <cmath>

#include "backends/cpu/kernel_cases.h"
#include "ops/chain.h"

namespace edgewise::testing {
namespace {

/// `image` is [batch, channels, height, width] between the two. A pool takes `window` as a square.
Case chain_case(Dice& dice, const Shape& image, const Window& window, bool is_linear, bool pools) {
  const auto activated = [&](Case node) {
    node.fuse(dice.pick<Activation>({{}, {Op::kClip, -0.5, 0.75}, {Op::kSilu, 1}}));
    return node;
  };
  const Shape filters = {1, image[1], dice.between(1, 4)};
  const Slide halving{3, 2, 1, 1, 1};
  Case first =
      activated(is_linear ? weighted_case(dice, element_count(image) / image[1], filters)
                          : weighted_case(dice, image[0], filters, {2 * image[2], 2 * image[3] - 1},
                                          {halving, halving}));
  const Case second = pools ? pool_case(dice, Op::kMaxPool, image, {window[1], window[1]})
                            : activated(weighted_case(dice, image[0], {image[1], 1, 1},
                                                      {image[2], image[3]}, window));
  first.inputs.insert(first.inputs.end(), second.inputs.begin() + 1, second.inputs.end());
  return {ops::Chain{first.op, second.op, {image[2], image[3]}}, first.inputs};
}

Slide padded_slide(Dice& dice, int64_t size, int64_t stride, int64_t length) {
  const int64_t before = dice.between(0, size - 1);
  return {size, stride, 1, before, std::max(dice.between(0, size - 1), size - length - before)};
}

Cases chains(Dice& dice) {
  Cases cases;
  for (const auto& [size, stride] : {std::pair(3, 1), {3, 2}, {5, 1}, {5, 2}, {7, 1}}) {
    for (const int64_t width : {1, 6, 7, 8, 9, 14, 17, 31}) {
      const Shape image = {dice.between(1, 2), dice.pick({1, 7, 8, 17, 25}), dice.between(1, 6),
                           width};
      const int64_t shortest = std::min<int64_t>(image[2], width), height = dice.between(2, 5);
      const Window window = {padded_slide(dice, height, dice.between(1, 2), shortest),
                             padded_slide(dice, size, stride, shortest)};
      cases.push_back(chain_case(dice, image, window, dice.one_in(2), false));
      if (size == 3) cases.push_back(chain_case(dice, image, window, dice.one_in(2), true));
    }
  }
  // Rings that wrap, rows that outgrow a table, and each way to share the work.
  const Window same(2, {3, 1, 1, 1, 1}), strided(2, {3, 2, 1, 1, 1});
  for (const bool is_linear : {true, false}) {
    cases.push_back(chain_case(dice, {1, 9, 45, 40}, strided, is_linear, !is_linear));
    cases.push_back(chain_case(dice, {1, 3, 4, 300}, same, is_linear, false));
    cases.push_back(chain_case(dice, {1, 2, 300, 1}, same, is_linear, false));
    cases.push_back(chain_case(dice, {3, 26, 44, 9}, Window(2, {5, 1, 1, 2, 2}), is_linear, false));
    cases.push_back(chain_case(dice, {1, 150, 7, 7}, same, is_linear, false));
    cases.push_back(chain_case(dice, {3, 70, 5, 30}, strided, is_linear, is_linear));
  }
  return cases;
}

/// One extreme input must reach the outputs that read it, and no others.
Cases extreme_chains(Dice& dice) {
  Cases cases;
  for (const float value : {NAN, INFINITY, -INFINITY}) {
    for (const int kind : {0, 1, 2, 3}) {
      cases.push_back(
          chain_case(dice, {2, 5, 4, 9}, Window(2, {3, 1, 1, 1, 1}), kind < 2, kind % 2 == 1));
      const Tensor& x = cases.back().inputs[0];
      x.data<float>()[dice.between(0, x.count() - 1)] = value;
    }
  }
  return cases;
}

}  // namespace

std::vector<Family> chain_families() {
  return {{"Chains", chains}, {"ExtremeChains", extreme_chains}};
}

}  // namespace edgewise::testing
