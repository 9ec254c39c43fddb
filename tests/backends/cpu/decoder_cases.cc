// The primitives of language models.
#include <cfloat>
#include <cmath>

#include "backends/cpu/kernel_cases.h"
#include "ops/blocks.h"
#include "ops/cache.h"
#include "ops/rotary.h"

namespace edgewise::testing {
namespace {

/// With the operand that comes before them. The sums that they give are near 1.
std::vector<Tensor> random_blocks(Dice& dice, Tensor first, int64_t rows, int64_t depth,
                                  int64_t bits) {
  const Tensor codes({DType::kUint8, {rows, depth * bits / 8}});
  std::generate_n(codes.data<uint8_t>(), codes.count(), [&] { return dice.between(0, 255); });
  const double scale = 1 / std::sqrt(depth) / (1 << (bits - 1));
  const auto [_, scales, factors] =
      blocks::with_scales(codes, floats(dice, {rows, depth / blocks::kSize}, scale));
  return {std::move(first), codes, scales, factors};
}

Case block_linear(Dice& dice, int64_t tokens, int64_t rows, int64_t depth, ops::BlockLinear op) {
  // A block's largest is 127 / 64, and the others are far from the middle between two levels.
  const Tensor x({DType::kFloat32, {tokens, depth}});
  for (int64_t i = 0; i < x.count(); ++i) {
    const double level = static_cast<double>(dice.between(-126, 126)) + dice.real(-0.4, 0.4);
    const bool is_largest = i % blocks::kSize == i / blocks::kSize % blocks::kSize;
    x.data<float>()[i] = static_cast<float>((is_largest ? dice.pick({-127, 127}) : level) / 64);
  }
  Case node{op, random_blocks(dice, x, rows, depth, op.bits)};
  node.inputs.push_back(floats(dice, {rows}));
  return node;
}

Cases block_linears(Dice& dice) {
  Cases cases;
  for (const int64_t bits : {4, 8}) {
    for (const int64_t tokens : {1, 2, 3, 4, 5, 7, 8, 9, 17, 70}) {
      const int64_t rows = dice.between(1, 50), depth = blocks::kSize * dice.between(1, 5);
      cases.push_back(block_linear(dice, tokens, rows, depth, {bits}));
      if (dice.one_in(2)) cases.back().inputs.push_back(floats(dice, {tokens, rows}));
      if (dice.one_in(3)) cases.back().fuse({Op::kClip, 0, HUGE_VAL});
    }
    cases.push_back(block_linear(dice, 1, 300, 576, {bits}));
    cases.push_back(block_linear(dice, 64, 290, 32, {bits}));
    for (const int64_t tokens : {1, 11}) {
      cases.push_back(block_linear(dice, tokens, 96, 64, {bits, {Op::kSilu, 1}, true}));
    }
  }
  return cases;
}

Cases extreme_block_linears(Dice& dice) {
  Cases cases;
  for (const int64_t bits : {4, 8}) {
    // The largest sums that a block can have.
    for (const int code : {0, 255}) {
      for (const double x : {-3.0, 3.0}) {
        Case& node = cases.emplace_back(block_linear(dice, 5, 17, 64, {bits}));
        node.inputs[0] = Tensor::filled(node.inputs[0].type(), x).copy();
        node.inputs[blocks::kCodes] =
            Tensor::filled(node.inputs[blocks::kCodes].type(), code).copy();
        node.floor = 10;
      }
    }
    for (const double x : {0.0, -0.0, 1e-44, 1e-33}) {
      Case& node = cases.emplace_back(block_linear(dice, 2, 17, 64, {bits}));
      node.inputs[0] = Tensor::filled(node.inputs[0].type(), x).copy();
    }
    for (const float value : {NAN, INFINITY, -INFINITY, 1e25F, -1e6F}) {
      for (const int64_t place : {0, 95, 3 * 64 - 1}) {
        cases.push_back(block_linear(dice, 3, 17, 64, {bits}));
        cases.back().inputs[0].data<float>()[place] = value;
      }
    }
  }
  return cases;
}

Cases embeddings(Dice& dice) {
  Cases cases;
  const Tensor indices = Tensor::of_ints({6}, Ints{0, 18, -1, -19, 7, 7});
  for (const int64_t depth : {1, 37, 4000}) {
    cases.push_back({ops::Embedding{32}, {indices, floats(dice, {1, 19, depth})}, 0});
  }
  for (const int64_t bits : {4, 8}) {
    cases.push_back({ops::Embedding{bits}, random_blocks(dice, indices, 19, 96, bits), 0});
  }
  return cases;
}

Cases rotations(Dice& dice) {
  Cases cases;
  for (const bool interleaved : {false, true}) {
    for (const int64_t turned : {2, 6, 16, 34, 64}) {
      const int64_t tokens = dice.between(1, 9), depth = turned + dice.pick({0, 0, 5});
      cases.push_back({ops::Rotary{interleaved},
                       {floats(dice, {tokens, dice.between(1, 4), depth}),
                        floats(dice, {tokens, turned}), floats(dice, {tokens, turned})}});
      const Tensor& x = cases.back().inputs[0];
      x.data<float>()[dice.index(x.count())] = dice.pick({NAN, INFINITY, FLT_TRUE_MIN, 1e30F});
    }
  }
  cases.push_back(
      {ops::Rotary{}, {floats(dice, {90, 9, 64}), floats(dice, {90, 64}), floats(dice, {90, 64})}});
  return cases;
}

Tensor count_of(int64_t tokens) { return Tensor::of_ints({1}, Ints{tokens}); }

Tensor zero_cache(DType dtype, int64_t pages, int64_t page_size) {
  return Tensor::filled({dtype, {pages, page_size}}, 0).copy();
}

Cases appends(Dice& dice) {
  Cases cases;
  for (const DType dtype : {DType::kFloat32, DType::kFloat16}) {
    for (const bool transposed : {false, true}) {
      for (const auto& [past, tokens] : {std::pair{0, 1}, {63, 2}, {191, 1}, {30, 130}}) {
        const CacheSlot slot{16, dice.between(1, 3), dice.pick({3, 16, 20}), transposed};
        const Tensor x = floats(dice, {tokens, slot.heads, slot.depth}, 4);
        for (const float value : {INFINITY, -FLT_MAX, 65520.0F, 1e-7F}) {
          x.data<float>()[dice.index(x.count())] = value;
        }
        cases.push_back(
            {ops::AppendCache{slot}, {x, zero_cache(dtype, 3, slot.size() + 32), count_of(past)}});
      }
    }
  }
  return cases;
}

struct AttentionSizes {
  int64_t past, tokens, heads, group, depth;
  /// How many keys each query sees, if that is not all before it.
  int64_t window = INT32_MAX;
  /// Whether each head has a mask of its own, which is not only 0 or hidden.
  bool biased = false;
  double magnitude = 1;
};

Case cached_attention(Dice& dice, DType dtype, const AttentionSizes& sizes) {
  const auto [past, tokens, heads, group, depth, window, biased, magnitude] = sizes;
  const int64_t total = past + tokens, pages = ceil_div(total, kPageTokens) + dice.between(0, 1);
  const CacheSlot keys{0, heads, depth, true},
      values{keys.size(), heads, depth + dice.pick({0, 3})};
  // What lies beyond the last token is left from an earlier text, and must not count.
  const Tensor cache = Tensor::filled({dtype, {pages, keys.size() + values.size()}}, NAN).copy();
  for (const CacheSlot& slot : {keys, values}) {
    const std::array inputs = {floats(dice, {total, heads, slot.depth}), cache, count_of(0)};
    Op(ops::AppendCache{slot}).evaluate(inputs);
  }
  const Tensor mask = floats(dice, {biased ? heads * group : 1, tokens, total}, biased ? 2 : 0);
  for (int64_t i = 0; i < mask.count(); ++i) {
    const int64_t age = past + i / total % tokens - i % total;
    if (age < 0 || age >= window || (biased && dice.one_in(9))) {
      mask.data<float>()[i] = dice.pick({-FLT_MAX, -INFINITY});
    }
  }
  const std::vector<Tensor> visible =
      Op(ops::VisibleKeys{pages * kPageTokens}).evaluate(std::array{mask});
  return {ops::CachedAttention{1 / std::sqrt(depth), keys, values},
          {floats(dice, {tokens, heads * group, depth}, magnitude), cache, count_of(total),
           count_of(total), visible[0], visible[1]},
          1e-5 * magnitude};
}

Cases cached_attentions(Dice& dice) {
  const std::vector<AttentionSizes> all = {{0, 1, 1, 1, 4},
                                           {0, 19, 2, 3, 20},
                                           {63, 1, 3, 3, 64},
                                           {60, 9, 1, 7, 33},
                                           {256, 1, 2, 2, 16},
                                           {600, 1, 1, 3, 8},
                                           {250, 55, 1, 1, 6},
                                           {600, 1, 2, 1, 8, 100},
                                           {250, 20, 1, 2, 8, 5},
                                           {5, 3, 1, 2, 8, 0},
                                           {300, 1, 2, 2, 8, 290, true},
                                           {70, 6, 2, 2, 8, INT32_MAX, true},
                                           {300, 2, 1, 2, 8, INT32_MAX, false, 300}};
  Cases cases;
  for (const DType dtype : {DType::kFloat32, DType::kFloat16}) {
    for (const AttentionSizes& sizes : all) cases.push_back(cached_attention(dice, dtype, sizes));
  }
  return cases;
}

}  // namespace

std::vector<Family> decoder_families() {
  return {{"BlockLinears", block_linears},
          {"ExtremeBlockLinears", extreme_block_linears},
          {"Embeddings", embeddings},
          {"Rotations", rotations},
          {"Appends", appends},
          {"CachedAttentions", cached_attentions}};
}

}  // namespace edgewise::testing
