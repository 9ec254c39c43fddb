#include <cfloat>
#include <cmath>

#include "backends/cpu/kernel_cases.h"
#include "ops/matmul.h"
#include "ops/resize.h"
#include "ops/rows.h"

namespace edgewise::testing {
namespace {

constexpr std::array kExtremes = {INFINITY, -INFINITY, NAN,   FLT_MAX,      -FLT_MAX,
                                  FLT_MIN,  -FLT_MIN,  -0.0F, FLT_TRUE_MIN, 0.0F};
/// What micro/math.h promises.
constexpr double kFunctionTolerance = 2e-6;

Tensor list_of(const std::vector<float>& values) {
  return Tensor::of_floats({std::ssize(values)}, values);
}

Case planted(Case node, size_t input, int64_t index, float value) {
  node.inputs[input] = node.inputs[input].copy();
  node.inputs[input].data<float>()[index] = value;
  return node;
}

Cases functions(Dice& /*dice*/) {
  std::vector<float> points(kExtremes.begin(), kExtremes.end());
  for (int i = -2000; i <= 2000; ++i) {
    points.push_back(static_cast<float>(i) / 333);
    points.push_back(static_cast<float>(i) / 19);
  }
  for (int exponent = -126; exponent < 128; ++exponent) {
    for (const float mantissa : {1.0F, -1.0F, 1.7F, -1.7F}) {
      points.push_back(std::ldexp(mantissa, exponent));
    }
  }
  Cases cases;
  for (const Activation& f : all_activations()) {
    cases.push_back({f, {list_of(points)}, kFunctionTolerance});
  }
  // These pass through zero, and small results must keep their digits.
  for (const OpKind op : {Op::kTanh, Op::kErf})
    cases.push_back({op, {list_of(points)}, 1e-5, 1e-37});
  return cases;
}

Cases arithmetic(Dice& /*dice*/) {
  std::vector<float> values(kExtremes.begin(), kExtremes.end()), left, right;
  values.insert(values.end(), {1.5F, -3});
  for (const float a : values) {
    left.insert(left.end(), values.size(), a);
    right.insert(right.end(), values.begin(), values.end());
  }
  Cases cases;
  for (const OpKind op : {Op::kAdd, Op::kSub, Op::kMul, Op::kDiv, Op::kMax, Op::kMin, Op::kPRelu}) {
    Case node{.op = op, .inputs = {list_of(left), list_of(right)}, .tolerance = 0};
    cases.push_back(node);
    node.fuse({Op::kClip, 0, HUGE_VAL});
    cases.push_back(node);
  }
  cases.push_back({.op = Op::kCopy, .inputs = {list_of(left)}, .tolerance = 0});
  return cases;
}

/// One extreme input must reach the outputs that read it, and no others.
Cases images(Dice& dice) {
  constexpr int64_t kChannels = 3, kHeight = 5, kWidth = 20;
  const Window same(2, {3, 1, 1, 1, 1}), strided(2, {3, 2, 1, 1, 1});
  const Shape image = {kHeight, kWidth}, shape = {2, kChannels, kHeight, kWidth};
  const auto resize = [&](Interpolation mode) {
    return Case{
        ops::Resize{
            .shape = {2, kChannels, kHeight, 2 * kWidth}, .scales = {1, 1, 1, 2}, .mode = mode},
        {floats(dice, shape)}};
  };
  Case rectified = weighted_case(dice, 2, {1, 5, kChannels}, image, same);
  rectified.fuse({Op::kClip, 0, HUGE_VAL});
  Cases cases;
  for (const Case& node : {rectified, weighted_case(dice, 2, {1, 5, kChannels}, image, strided),
                           weighted_case(dice, 2, {kChannels, 2, 1}, image, same),
                           weighted_case(dice, 2, {kChannels, 1, 1}, image, same),
                           pool_case(dice, Op::kMaxPool, shape, strided),
                           pool_case(dice, Op::kAveragePool, shape, same),
                           resize(Interpolation::kNearest), resize(Interpolation::kLinear)}) {
    for (const float value : kExtremes) {
      const int64_t item = dice.between(0, 1), channel = dice.between(0, kChannels - 1);
      const int64_t y = dice.between(0, kHeight - 1), x = dice.pick<int64_t>({0, 7, kWidth - 1});
      cases.push_back(
          planted(node, 0, ((item * kChannels + channel) * kHeight + y) * kWidth + x, value));
    }
  }
  cases.push_back(pool_case(dice, Op::kMaxPool, shape, same));
  cases.back().inputs[0] = Tensor::filled({DType::kFloat32, shape}, -HUGE_VAL);
  return cases;
}

/// Winograd mixes the inputs of a tile, which must not show where they differ greatly in size.
Cases uneven_images(Dice& dice) {
  constexpr int64_t kChannels = 5, kOutputs = 19, kHeight = 13, kWidth = 16;
  const auto conv = [&](int64_t pad, const auto& change_weight) {
    Case node = weighted_case(dice, 1, {1, kOutputs, kChannels}, {kHeight, kWidth},
                              Window(2, {3, 1, 1, pad, pad}));
    const Tensor& weights = node.inputs[1] = node.inputs[1].copy();
    std::ranges::for_each(std::span(weights.data<float>(), weights.count()), change_weight);
    return node;
  };
  const auto prune = [&](float& weight) { weight *= dice.pick({0.0F, 1.0F, 1.0F}); };
  const auto keep_positive = [](float& weight) { weight = std::abs(weight) + 0.01F; };
  const auto any_window = [&] {
    return dice.between(0, kHeight - 3) * kWidth + dice.between(0, kWidth - 3);
  };

  Cases cases;
  for (int64_t pad = 0; pad <= 3; ++pad) {
    for (const float outlier : {INFINITY, NAN, 1e30F}) {
      Case& node = cases.emplace_back(planted(conv(pad, prune), 0, any_window(), outlier));
      const Shape y = {1, kOutputs, kHeight + 2 * pad - 2, kWidth + 2 * pad - 2};
      if (dice.one_in(2)) node.inputs.push_back(floats(dice, y));
    }
    cases.push_back(planted(conv(pad, keep_positive), 0, any_window(), -1e6F));
    // A hole in a mask of large values. Its sums have all their digits, and zero is exact.
    for (const float filling : {0.0F, 1e-3F}) {
      Case& node = cases.emplace_back(conv(pad, keep_positive));
      node.inputs[0] = Tensor::filled(node.inputs[0].type(), 1e4).copy();
      float* hole = node.inputs[0].data<float>() + any_window();
      for (int64_t i = 0; i < kChannels * 9; ++i) {
        hole[(i / 9 * kHeight + i / 3 % 3) * kWidth + i % 3] = filling;
      }
      node.inputs[2] = Tensor(node.inputs[2].type());
      node.floor = 0;
    }
  }
  return cases;
}

Cases matrices(Dice& dice) {
  const Tensor x = floats(dice, {5, 19});
  Cases nodes = {weighted_case(dice, 5, {1, 19, 7}),
                 {Op::kMatMul, {floats(dice, {2, 5, 7}), floats(dice, {2, 7, 19})}}};
  for (const OpKind op :
       {Op::kReduceSum, Op::kReduceMean, Op::kReduceMax, Op::kReduceMin, Op::kSoftmax}) {
    nodes.push_back({op, {x}});
  }
  Cases cases;
  for (const Case& node : nodes) {
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      for (const float value : kExtremes) {
        for (const int64_t index : {Size(0), node.inputs[input].count() - 1}) {
          cases.push_back(planted(node, input, index, value));
        }
      }
    }
  }
  return cases;
}

Cases softmax(Dice& dice) {
  Cases cases;
  for (const double scale : {100.0, 1e6, 1e38}) {
    cases.push_back({Op::kSoftmax, {floats(dice, {4, 37}, scale)}});
    cases.push_back({Op::kSoftmax, {floats(dice, {4, 37}, 3, -scale)}});
  }
  for (const float hidden : {-1e4F, -1e9F, -FLT_MAX, -INFINITY}) {
    // Row i hides all but i keys, so the first hides them all.
    constexpr int64_t kKeys = 19;
    const Tensor mask({DType::kFloat32, {1, kKeys, kKeys}});
    for (int64_t i = 0; i < mask.count(); ++i) {
      mask.data<float>()[i] = i % kKeys < i / kKeys ? 0 : hidden;
    }
    cases.push_back({Op::kSoftmax, {mask.view({kKeys, kKeys}, mask.layout())}});
    const Shape shape = {1, kKeys, 8};
    // A score beside 1e4 keeps only three decimals.
    cases.push_back({ops::Attention{0.35},
                     {floats(dice, shape), floats(dice, shape), floats(dice, shape), mask},

                     hidden == -1e4F ? 1e-3 : 1e-5});
  }
  for (const double scale : {1e6, -1e6, 1e30, 0.0}) {
    const Shape shape = {2, 7, 4};
    cases.push_back(
        {ops::Attention{scale}, {floats(dice, shape), floats(dice, shape), floats(dice, shape)}});
  }
  return cases;
}

Cases layer_norm(Dice& dice) {
  Cases cases;
  for (const int64_t width : {1, 19, 768}) {
    const auto on = [&](const Tensor& x) {
      return Case{ops::LayerNorm{1e-12}, {x, floats(dice, {width}), floats(dice, {width})}};
    };
    const Shape shape = {3, width};
    for (const double offset : {1e3, -1e6}) cases.push_back(on(floats(dice, shape, 1, offset)));
    for (const double scale : {0.0, 1e-30, 1e15}) cases.push_back(on(floats(dice, shape, scale)));
    cases.push_back(on(floats(dice, shape, 0, 1234.567)));
    for (const float value : {INFINITY, NAN, 1e4F}) {
      for (const int64_t index : {int64_t{0}, width - 1}) {
        cases.push_back(planted(on(floats(dice, shape)), 0, index, value));
      }
    }
  }
  for (const Case& node : Cases(cases)) cases.push_back({ops::RmsNorm{1e-12}, node.inputs});
  return cases;
}

Cases long_sums(Dice& dice) { return {{Op::kReduceMean, {floats(dice, {2, 1 << 18}, 0.01, 1.1)}}}; }

}  // namespace

std::vector<Family> value_families() {
  return {{"Functions", functions}, {"Arithmetic", arithmetic},     {"Images", images},
          {"Matrices", matrices},   {"Softmax", softmax},           {"LayerNorm", layer_norm},
          {"LongSums", long_sums},  {"UnevenImages", uneven_images}};
}

}  // namespace edgewise::testing
