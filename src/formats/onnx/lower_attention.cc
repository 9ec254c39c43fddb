// The Attention operator, spelled out. The passes fuse it as they do any other spelling.
#include <cmath>
#include <numeric>

#include "formats/onnx/lowering.h"

namespace edgewise::onnx {
namespace {

enum Input : uint8_t { kQueries, kKeys, kValues, kMask, kPastKeys, kPastValues, kKeyCounts };

ValueId swap_heads_and_tokens(Builder& b, ValueId x) { return b.transpose(x, {0, 2, 1, 3}); }

/// An input as [batch, heads, tokens, depth].
ValueId with_heads(const Site& s, Input input) {
  if (s.rank(input) == 4) return s.input(input);
  require(s.rank(input) == 3, "Q, K and V must have 3 or 4 dimensions");
  const Shape& shape = s.shape(input);
  const int64_t heads = s.attributes().integer(input == kQueries ? "q_num_heads" : "kv_num_heads");
  require(heads > 0 && shape[2] % heads == 0, "{} heads do not divide {}", heads, shape[2]);
  return swap_heads_and_tokens(
      s.b, s.b.reshape(s.input(input), {shape[0], shape[1], heads, shape[2] / heads}));
}

ValueId with_past(const Site& s, Input input, Input past) {
  const ValueId x = with_heads(s, input);
  if (!s.has(past)) return x;
  require(s.rank(past) == 4, "past keys and values must have 4 dimensions");
  return s.b.concat({s.input(past), x}, 2);
}

/// [batch * heads, tokens, depth], with each head of `x` repeated for the queries that share it.
ValueId as_batch(Builder& b, ValueId x, int64_t batch, int64_t heads) {
  const Shape& shape = b.shape(x);
  require(b.type(x).count() > 0 && heads % shape[1] == 0, "{} does not fit {} query heads",
          to_string(shape), heads);
  const ValueId shared = b.reshape(x, {batch, shape[1], 1, shape[2], shape[3]});
  return b.reshape(b.broadcast(shared, {batch, shape[1], heads / shape[1], shape[2], shape[3]}),
                   {batch * heads, shape[2], shape[3]});
}

/// What is added to scores of shape [batch, heads, queries, keys], not yet broadcast.
std::optional<ValueId> additive_mask(const Site& s, const Shape& scores) {
  Builder& b = s.b;
  const int64_t keys = scores[3];
  const ValueId zero = b.filled({s.dtype(0), {}}, 0), low = b.filled({s.dtype(0), {}}, -HUGE_VAL);
  std::optional<ValueId> sum;
  const auto add = [&](ValueId mask) { sum = sum ? b.elementwise("Add", {*sum, mask}) : mask; };
  if (s.has(kMask)) {
    require(s.rank(kMask) > 0, "the mask is a scalar");
    ValueId mask = s.input(kMask);
    mask = b.dtype(mask) == DType::kBool ? b.elementwise("Where", {mask, zero, low})
                                         : b.cast(mask, s.dtype(0));
    // The keys past the end of a short mask are hidden.
    Shape missing = b.shape(mask);
    missing.back() = std::max<int64_t>(keys - missing.back(), 0);
    add(b.concat({mask, b.broadcast(low, missing)}, missing.size() - 1));
  }
  if (s.flag("is_causal")) {
    const int64_t past = s.has(kPastKeys) ? s.shape(kPastKeys)[2] : 0;
    add(b.elementwise("Where", {b.constant(above_diagonal(scores[2], keys, past)), low, zero}));
  }
  if (s.has(kKeyCounts)) {
    const Tensor indices({DType::kInt64, {keys}});
    std::iota(indices.data<int64_t>(), indices.data<int64_t>() + keys, 0);
    const ValueId counts = b.reshape(s.input(kKeyCounts), {scores[0], 1, 1, 1});
    add(b.elementwise("Where", {b.elementwise("Less", {b.constant(indices), counts}), zero, low}));
  }
  return sum;
}

Outputs lower_attention(const Site& s) {
  Builder& b = s.b;
  const ValueId q = with_heads(s, kQueries);
  const ValueId k = with_past(s, kKeys, kPastKeys), v = with_past(s, kValues, kPastValues);
  const int64_t batch = b.shape(q)[0], heads = b.shape(q)[1], queries = b.shape(q)[2];
  const auto batched = [&](ValueId x) { return as_batch(b, x, batch, heads); };
  const Shape shape = {batch, heads, queries, b.shape(k)[2]};

  const ValueId products = b.add("MatMul", {batched(q), b.transpose(batched(k), {0, 2, 1})});
  const double scale = s.attributes().real("scale", 1 / std::sqrt(b.shape(q)[3]));
  const ValueId scaled = b.with_scalar("Mul", b.reshape(products, shape), scale);
  ValueId capped = scaled;
  if (const double cap = s.attributes().real("softcap", 0); cap > 0) {
    capped = b.with_scalar("Mul", b.activate(b.with_scalar("Div", scaled, cap), {"Tanh"}), cap);
  }
  const std::optional<ValueId> mask = additive_mask(s, shape);
  const ValueId masked = mask ? b.add("Add", {capped, b.broadcast(*mask, shape)}) : capped;
  const ValueId weights =
      b.add("Softmax", {b.reshape(masked, {batch * heads * queries, shape[3]})});

  const int64_t width = b.shape(v)[3];
  ValueId y = b.add("MatMul", {b.reshape(weights, b.shape(products)), batched(v)});
  y = b.reshape(y, {batch, heads, queries, width});
  if (s.rank(kQueries) == 3) {
    y = b.reshape(swap_heads_and_tokens(b, y), {batch, queries, heads * width});
  }
  const std::array stages = {scaled, capped, masked, b.reshape(weights, shape)};
  const int64_t stage = s.attributes().integer("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage < std::ssize(stages), "qk_matmul_output_mode {} is unknown", stage);
  return {y, k, v, stages[stage]};
}

}  // namespace

std::span<const Lowering> attention_lowerings() {
  static const Lowering table[] = {{"Attention", lower_attention}};
  return table;
}

}  // namespace edgewise::onnx
