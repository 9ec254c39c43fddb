// Attention and its kin, spelled out. The passes fuse them as they do any other spelling.
#include <cmath>

#include "frontend/spelling.h"
#include "ops/matmul.h"

namespace edgewise::onnx {
namespace {

enum Input : uint8_t { kQueries, kKeys, kValues, kMask, kPastKeys, kPastValues, kKeyCounts };

ValueId swap_heads_and_tokens(Builder& b, ValueId x) { return b.transpose(x, {0, 2, 1, 3}); }

/// From [batch, tokens, heads * depth] to [batch, heads, tokens, depth].
ValueId split_heads(Builder& b, ValueId x, int64_t heads) {
  const Shape& shape = b.shape(x);
  require(shape.size() == 3, "an input has {} dimensions, but needs 3 or 4", shape.size());
  require(heads > 0 && shape[2] % heads == 0, "{} heads do not divide {}", heads, shape[2]);
  return swap_heads_and_tokens(b, b.reshape(x, {shape[0], shape[1], heads, shape[2] / heads}));
}

ValueId join_heads(Builder& b, ValueId x) {
  const Shape& shape = b.shape(x);
  return b.reshape(swap_heads_and_tokens(b, x), {shape[0], shape[2], shape[1] * shape[3]});
}

/// An input as [batch, heads, tokens, depth].
ValueId with_heads(const Site& s, Input input) {
  const std::string_view heads = input == kQueries ? "q_num_heads" : "kv_num_heads";
  if (s.rank(input) != 4) return split_heads(s.b, s.input(input), s.attributes().integer(heads));
  expect_stated(s, heads, s.shape(input)[1]);
  return s.input(input);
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

/// How many keys to one side a query may see, unless that is open.
std::optional<int64_t> window_size(const Site& s, std::string_view name, const Shape& scores) {
  const int64_t size = s.attributes().integer(name, -1);
  require(size >= -1, "{} must be -1 or more", name);
  return size < 0 ? std::nullopt : std::optional(std::min(size, scores[2] + scores[3]));
}

/// For each rule that hides keys by their place, which ones a query may see.
std::vector<ValueId> visible_places(const Site& s, const Shape& scores) {
  Builder& b = s.b;
  const ValueId keys = counting(b, scores[3]);
  std::vector<ValueId> rules;
  // The queries follow the past keys, or else they are the last of the keys that are counted.
  ValueId first = b.filled({DType::kInt64, {}},
                           static_cast<double>(s.has(kPastKeys) ? s.shape(kPastKeys)[2] : 0));
  if (s.has(kKeyCounts)) {
    const ValueId counts = b.reshape(s.input(kKeyCounts), {scores[0], 1, 1, 1});
    rules.push_back(b.elementwise(Op::kLess, {keys, counts}));
    first = b.with_scalar(Op::kSub, counts, static_cast<double>(scores[2]));
  }
  const auto queries_plus = [&](int64_t distance) {
    return b.elementwise(Op::kAdd, {counting(b, scores[2], 0, 2),
                                    b.with_scalar(Op::kAdd, first, static_cast<double>(distance))});
  };
  if (const std::optional<int64_t> left = window_size(s, "left_window_size", scores)) {
    rules.push_back(b.elementwise(Op::kLessOrEqual, {queries_plus(-*left), keys}));
  }
  std::optional<int64_t> right = window_size(s, "right_window_size", scores);
  if (s.flag("is_causal")) right = 0;
  if (right) rules.push_back(b.elementwise(Op::kLessOrEqual, {keys, queries_plus(*right)}));
  return rules;
}

/// What is added to scores of shape [batch, heads, queries, keys], not yet broadcast.
std::optional<ValueId> additive_mask(const Site& s, const Shape& scores) {
  Builder& b = s.b;
  const ValueId zero = b.filled({s.dtype(0), {}}, 0), low = b.filled({s.dtype(0), {}}, -HUGE_VAL);
  std::optional<ValueId> sum;
  if (s.has(kMask)) {
    ValueId mask = s.rank(kMask) == 0 ? b.broadcast(s.input(kMask), {scores[3]}) : s.input(kMask);
    mask = b.dtype(mask) == DType::kBool ? b.elementwise(Op::kWhere, {mask, zero, low})
                                         : b.cast(mask, s.dtype(0));
    // The keys past the end of a short mask are hidden. Opset 23 broadcasts a mask of one key.
    Shape missing = b.shape(mask);
    const bool broadcasts = s.opset < 24 && missing.back() == 1;
    missing.back() = broadcasts ? 0 : std::max<int64_t>(scores[3] - missing.back(), 0);
    sum = b.concat({mask, b.broadcast(low, missing)}, missing.size() - 1);
  }
  for (const ValueId visible : visible_places(s, scores)) {
    const ValueId mask = b.elementwise(Op::kWhere, {visible, zero, low});
    sum = sum ? b.elementwise(Op::kAdd, {*sum, mask}) : mask;
  }
  return sum;
}

/// Which queries have all their keys hidden by `mask`, unless it is known that none has.
std::optional<ValueId> blind_queries(Builder& b, ValueId mask) {
  const Dims keys = {std::ssize(b.shape(mask)) - 1};
  const ValueId blind = b.with_scalar(Op::kEqual, reduce(b, Op::kReduceMax, mask, keys), -HUGE_VAL);
  const Tensor* known = b.graph().constant(blind);
  if (known != nullptr && std::ranges::count(known->ints(), 1) == 0) return std::nullopt;
  return blind;
}

Outputs lower_attention(const Site& s) {
  Builder& b = s.b;
  require(s.has(kPastKeys) == s.has(kPastValues), "it needs both past keys and past values");
  if (s.has(kPastKeys)) s.refuse_input(kKeyCounts, "beside past keys");
  const ValueId q = with_heads(s, kQueries);
  const ValueId k = with_past(s, kKeys, kPastKeys), v = with_past(s, kValues, kPastValues);
  const int64_t batch = b.shape(q)[0], heads = b.shape(q)[1], queries = b.shape(q)[2];
  const auto batched = [&](ValueId x) { return as_batch(b, x, batch, heads); };
  const ValueId values = batched(b.cast(v, b.dtype(q)));
  const Shape shape = {batch, heads, queries, b.shape(k)[2]};
  const Shape matrices = {batch * heads, queries, shape[3]};
  const auto result = [&](ValueId y) {
    y = b.reshape(y, {batch, heads, queries, b.shape(v)[3]});
    return s.rank(kQueries) == 3 ? join_heads(b, y) : y;
  };

  const double scale = s.attributes().real("scale", 1 / std::sqrt(b.shape(q)[3]));
  const double cap = s.attributes().real("softcap", 0);
  const std::optional<ValueId> mask = additive_mask(s, shape);
  const auto blind = mask && !s.flag(kUnguarded) ? blind_queries(b, *mask) : std::nullopt;
  const bool gives_scores = s.node.outputs.size() > 3 && !s.node.outputs[3].empty();
  // The primitive looks for blind queries only after a NaN, which no spelling can say.
  if (blind && cap == 0 && !gives_scores && b.dtype(q) != DType::kFloat64) {
    const ValueId added = b.reshape(b.broadcast(*mask, shape), matrices);
    return {result(b.add(ops::Attention{.scale = scale, .zero_blind = true},
                         {batched(q), batched(k), values, added})),
            k, v};
  }

  const ValueId products = b.add(Op::kMatMul, {batched(q), b.transpose(batched(k), {0, 2, 1})});
  const ValueId scaled = b.with_scalar(Op::kMul, b.reshape(products, shape), scale);
  ValueId capped = scaled;
  if (cap != 0) {
    capped =
        b.with_scalar(Op::kMul, b.activate(b.with_scalar(Op::kDiv, scaled, cap), {Op::kTanh}), cap);
  }
  const ValueId masked = mask ? b.add(Op::kAdd, {capped, b.broadcast(*mask, shape)}) : capped;
  ValueId weights = b.add(Op::kSoftmax, {b.reshape(masked, {batch * heads * queries, shape[3]})});
  if (blind) {
    weights = b.elementwise(Op::kWhere,
                            {*blind, b.filled({b.dtype(q), {}}, 0), b.reshape(weights, shape)});
  }

  const std::array stages = {scaled, capped, masked, b.reshape(weights, shape)};
  const int64_t stage = s.attributes().integer("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage < std::ssize(stages), "qk_matmul_output_mode {} is unknown", stage);
  return {result(b.add(Op::kMatMul, {b.reshape(weights, matrices), values})), k, v, stages[stage]};
}

Outputs lower_rotary(const Site& s) {
  Builder& b = s.b;
  const bool is_split = s.rank(0) == 4, interleaved = s.flag("interleaved");
  const ValueId x =
      is_split ? s.input(0) : split_heads(b, s.input(0), s.attributes().integer("num_heads"));
  if (s.flag("num_heads")) expect_stated(s, "num_heads", b.shape(x)[1]);
  const int64_t depth = b.shape(x)[3], given = s.attributes().integer("rotary_embedding_dim", 0);
  const int64_t turned = given == 0 ? depth : given, pairs = turned / 2;
  require(turned > 0 && turned <= depth && turned % 2 == 0, "it cannot rotate {} of {} features",
          turned, depth);

  const auto table = [&](size_t i) {
    const ValueId rows = s.has(3) ? spell(b, "Gather", {s.input(i), s.input(3)}) : s.input(i);
    require(b.type(rows).rank() == 3, "the caches do not fit the position ids");
    return with_new_axis(b, b.slice(rows, 2, 0, pairs), 1);
  };
  const ValueId cos = table(1), sin = table(2);
  const ValueId real = b.slice(x, 3, 0, pairs, interleaved ? 2 : 1);
  const ValueId imaginary = b.slice(x, 3, interleaved ? 1 : pairs, pairs, interleaved ? 2 : 1);
  const size_t axis = interleaved ? 4 : 3;
  const auto mix = [&](OpKind op, ValueId first, ValueId second) {
    const ValueId y =
        b.add(op, {b.elementwise(Op::kMul, {first, cos}), b.elementwise(Op::kMul, {second, sin})});
    return with_new_axis(b, y, axis);
  };
  Shape shape = b.shape(x);
  shape[3] = turned;
  ValueId y = b.reshape(
      b.concat({mix(Op::kSub, real, imaginary), mix(Op::kAdd, imaginary, real)}, axis), shape);
  y = b.concat({y, b.slice(x, 3, turned, depth - turned)}, 3);
  return {is_split ? y : join_heads(b, y)};
}

/// The recurrence is unrolled.
Outputs lower_linear_attention(const Site& s) {
  constexpr int64_t kMostTokens = 1024;
  constexpr size_t kState = 3, kDecay = 4, kRate = 5;
  Builder& b = s.b;
  const std::string_view rule = s.attributes().text("update_rule", "gated_delta");
  const bool gated = rule == "gated" || rule == "gated_delta",
             delta = rule == "delta" || rule == "gated_delta";
  require(gated || delta || rule == "linear", "update_rule '{}' is unknown", rule);
  for (const size_t i : {kQueries, kKeys, kValues}) expect_rank(s, i, 3);
  const ValueId q = with_heads(s, kQueries), k = with_heads(s, kKeys), v = with_heads(s, kValues);
  const int64_t batch = b.shape(k)[0], heads = b.shape(k)[1], tokens = b.shape(k)[2],
                depth = b.shape(k)[3];
  require(tokens >= 1 && tokens <= kMostTokens, "it takes 1 to {} tokens at once", kMostTokens);
  const int64_t query_heads = b.shape(q)[1], width = b.shape(v)[3];

  const auto token = [&](ValueId x, int64_t t) { return b.slice(x, 2, t, 1); };
  const auto column = [&](ValueId row) { return b.transpose(row, {0, 1, 3, 2}); };
  ValueId decays = 0, rates = 0;
  for (const size_t i : {kDecay, kRate}) {
    if (!(i == kDecay ? gated : delta)) s.refuse_input(i, fmt::format("for update_rule {}", rule));
  }
  if (gated) decays = b.activate(split_heads(b, s.input(kDecay), heads), {Op::kExp});
  if (delta) rates = split_heads(b, b.broadcast(s.input(kRate), {batch, tokens, heads}), heads);
  const TensorType state_type{s.dtype(kQueries), {batch, heads, depth, width}};
  expect_shape(s, kState, state_type.shape);
  ValueId state =
      s.has(kState) ? b.cast(s.input(kState), state_type.dtype) : b.filled(state_type, 0);
  std::vector<ValueId> results;
  for (int64_t t = 0; t < tokens; ++t) {
    if (gated) state = b.elementwise(Op::kMul, {state, column(token(decays, t))});
    ValueId news = token(v, t);
    if (delta) {
      news = b.add(Op::kSub, {news, spell(b, "MatMul", {token(k, t), state})});
      news = b.elementwise(Op::kMul, {news, token(rates, t)});
    }
    state = b.add(Op::kAdd, {state, b.elementwise(Op::kMul, {column(token(k, t)), news})});
    const ValueId queries = b.reshape(token(q, t), {batch, heads, query_heads / heads, depth});
    results.push_back(
        b.reshape(spell(b, "MatMul", {queries, state}), {batch, 1, query_heads * width}));
  }
  const double scale = s.attributes().real("scale", 0);
  return {b.with_scalar(Op::kMul, b.concat(results, 1), scale != 0 ? scale : 1 / std::sqrt(depth)),
          s.has(kState) ? b.cast(state, s.dtype(kState)) : state};
}

}  // namespace

std::span<const Lowering> attention_lowerings() {
  static const Lowering table[] = {
      {"Attention", lower_attention},
      {"LinearAttention", lower_linear_attention},
      {"RotaryEmbedding", lower_rotary},
  };
  return table;
}

}  // namespace edgewise::onnx
