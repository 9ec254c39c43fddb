// Attention and its kin, decomposed. The passes fuse them as they do those that a model writes out.

#include "frontend/common.h"
#include "frontend/control_flow.h"
#include "ops/matmul.h"

namespace edgewise::onnx {
namespace {

/// An attribute that no model can have. It leaves out Attention's zeros for a query whose keys are
/// all hidden, which ONNX Runtime's operators lack.
constexpr std::string_view kUnguarded = "unguarded";

enum Input : uint8_t { kQueries, kKeys, kValues, kMask, kPastKeys, kPastValues, kKeyCounts };

/// An input as [batch, heads, tokens, depth].
ValueId with_heads(const Context& c, Input input) {
  const std::string_view heads = input == kQueries ? "q_num_heads" : "kv_num_heads";
  if (c.rank(input) != 4) return split_heads(c.b, c.input(input), c.integer(heads));
  c.expect_stated(heads, c.shape(input)[1]);
  return c.input(input);
}

ValueId with_past(const Context& c, Input input, Input past) {
  const ValueId x = with_heads(c, input);
  if (!c.has(past)) return x;
  c.expect_rank(past, 4);
  return c.b.concat({c.input(past), x}, 2);
}

/// [batch * heads, tokens, depth], with each head of `x` repeated for the queries that share it.
ValueId as_batch(Builder& b, ValueId x, Size batch, int64_t heads) {
  const Shape& shape = b.shape(x);
  require(b.type(x).count() != 0 && shape[1] > 0 && heads % shape[1] == 0,
          "{} does not fit {} query heads", to_string(shape), heads);
  const ValueId shared = b.reshape(x, {batch, shape[1], 1, shape[2], shape[3]});
  return b.reshape(b.broadcast(shared, {batch, shape[1], heads / shape[1], shape[2], shape[3]}),
                   {batch * heads, shape[2], shape[3]});
}

/// How many keys to one side a query may see, unless that is open.
std::optional<Size> window_size(const Context& c, std::string_view name, const Shape& scores) {
  const int64_t size = c.integer(name, -1);
  require<InvalidModelError>(size >= -1, "{} must be -1 or more", name);
  return size < 0 ? std::nullopt : std::optional(min(size, scores[2] + scores[3]));
}

/// For each rule that hides keys by their place, which ones a query may see.
std::vector<ValueId> visible_places(const Context& c, const Shape& scores) {
  Builder& b = c.b;
  const ValueId keys = counting(b, scores[3]);
  std::vector<ValueId> rules;
  // The queries follow the past keys, or else they are the last of the keys that are counted.
  ValueId first = scalar_of(b, c.has(kPastKeys) ? c.shape(kPastKeys)[2] : Size(0));
  if (c.has(kKeyCounts)) {
    const ValueId counts = b.reshape(c.input(kKeyCounts), {scores[0], 1, 1, 1});
    rules.push_back(b.elementwise(Op::kLess, {keys, counts}));
    first = b.elementwise(Op::kSub, {counts, scalar_of(b, scores[2], b.dtype(counts))});
  }
  const auto queries_plus = [&](Size distance) {
    return b.elementwise(Op::kAdd, {counting(b, scores[2], 0, 2),
                                    b.elementwise(Op::kAdd, {first, scalar_of(b, distance)})});
  };
  if (const std::optional<Size> left = window_size(c, "left_window_size", scores)) {
    rules.push_back(b.elementwise(Op::kLessOrEqual, {queries_plus(-*left), keys}));
  }
  std::optional<Size> right = window_size(c, "right_window_size", scores);
  if (c.flag("is_causal")) right = 0;
  if (right) rules.push_back(b.elementwise(Op::kLessOrEqual, {keys, queries_plus(*right)}));
  return rules;
}

/// What is added to scores of shape [batch, heads, queries, keys], not yet broadcast.
std::optional<ValueId> additive_mask(const Context& c, const Shape& scores) {
  Builder& b = c.b;
  const ValueId zero = b.filled({c.dtype(0), {}}, 0), low = b.filled({c.dtype(0), {}}, -HUGE_VAL);
  std::optional<ValueId> sum;
  if (c.has(kMask)) {
    ValueId mask = c.rank(kMask) == 0 ? b.broadcast(c.input(kMask), {scores[3]}) : c.input(kMask);
    mask = b.dtype(mask) == DType::kBool ? b.elementwise(Op::kWhere, {mask, zero, low})
                                         : b.cast(mask, c.dtype(0));
    // The keys past the end of a short mask are hidden. Opset 23 broadcasts a mask of one key.
    Shape missing = b.shape(mask);
    const bool broadcasts =
        c.opset < 24 && (missing.back() == 1 ||
                         (!agree(missing.back(), scores[3]) && int64_t{missing.back()} == 1));
    missing.back() = broadcasts ? Size(0) : max(scores[3] - missing.back(), 0);
    sum = b.concat({mask, b.broadcast(low, missing)}, missing.size() - 1);
  }
  for (const ValueId visible : visible_places(c, scores)) {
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
  if (known != nullptr && !is_open(known->shape()) && std::ranges::count(known->ints(), 1) == 0)
    return std::nullopt;
  return blind;
}

ValueId lower_flex_attention(const Context& c) {
  Builder& b = c.b;
  for (const Input input : {kQueries, kKeys, kValues}) c.expect_rank(input, 4);
  const Shape& q = c.shape(kQueries);
  const DType precision = c.type_attribute(
      "softmax_precision", c.dtype(0) == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32);
  const auto batched = [&](Input i) {
    return as_batch(b, b.cast(c.input(i), precision), q[0], q[1]);
  };
  const Shape shape = {q[0], q[1], q[2], c.shape(kKeys)[2]};
  const auto modified = [&](ValueId x, std::string_view name) {
    const auto graph = c.node.graphs.find(name);
    if (graph == c.node.graphs.end()) return x;
    const ValueId given = b.reshape(x, shape);
    const Outputs y = deferred(c).inline_graph(*graph->second, {given});
    require<InvalidModelError>(y.size() == 1 && agree(b.type(y[0]), b.type(given)),
                               "'{}' must give one tensor like its input", name);
    return b.reshape(y[0], b.shape(x));
  };
  const double scale = c.real("scale", 1 / std::sqrt(static_cast<double>(int64_t{q[3]})));
  const ValueId scores = matmul(b, batched(kQueries), b.transpose(batched(kKeys), {0, 2, 1}));
  const ValueId shares =
      add_onnx(b, "Softmax", {modified(b.with_scalar(Op::kMul, scores, scale), "score_mod")});
  const ValueId y = matmul(b, modified(shares, "prob_mod"), batched(kValues));
  return b.cast(b.reshape(y, {q[0], q[1], q[2], c.shape(kValues)[3]}), c.dtype(0));
}

Outputs lower_attention(const Context& c) {
  Builder& b = c.b;
  require<InvalidModelError>(c.has(kPastKeys) == c.has(kPastValues),
                             "it needs both past keys and past values");
  if (c.has(kPastKeys)) c.refuse_input(kKeyCounts, "beside past keys");
  const ValueId q = with_heads(c, kQueries);
  const ValueId k = with_past(c, kKeys, kPastKeys), v = with_past(c, kValues, kPastValues);
  const Size batch = b.shape(q)[0], heads = b.shape(q)[1], queries = b.shape(q)[2];
  const auto batched = [&](ValueId x) { return as_batch(b, x, batch, heads); };
  const ValueId values = batched(b.cast(v, b.dtype(q)));
  const Shape shape = {batch, heads, queries, b.shape(k)[2]};
  const Shape matrices = {batch * heads, queries, shape[3]};
  const auto result = [&](ValueId y) {
    y = b.reshape(y, {batch, heads, queries, b.shape(v)[3]});
    return c.rank(kQueries) == 3 ? join_heads(b, y) : y;
  };

  const double scale = c.real("scale", 1 / std::sqrt(static_cast<double>(b.shape(q)[3])));
  const double cap = c.real("softcap", 0);
  const std::optional<ValueId> mask = additive_mask(c, shape);
  const auto blind = mask && !c.flag(kUnguarded) ? blind_queries(b, *mask) : std::nullopt;
  // The primitive looks for blind queries only after a NaN, which other primitives cannot express.
  if (blind && cap == 0 && !c.has_output(3) && b.dtype(q) != DType::kFloat64) {
    const ValueId added = b.reshape(b.broadcast(*mask, shape), matrices);
    return {result(b.add(ops::Attention{.scale = scale, .zero_blind = true},
                         {batched(q), batched(k), values, added})),
            k, v};
  }

  const ValueId scores = b.add(Op::kMatMul, {batched(q), b.transpose(batched(k), {0, 2, 1})});
  const ValueId scaled = b.with_scalar(Op::kMul, b.reshape(scores, shape), scale);
  const auto squashed = [&] { return b.add(Op::kTanh, {b.with_scalar(Op::kDiv, scaled, cap)}); };
  const ValueId capped = cap == 0 ? scaled : b.with_scalar(Op::kMul, squashed(), cap);
  const ValueId masked = mask ? b.add(Op::kAdd, {capped, b.broadcast(*mask, shape)}) : capped;
  ValueId weights = b.add(Op::kSoftmax, {b.reshape(masked, {batch * heads * queries, shape[3]})});
  if (blind) {
    weights = b.elementwise(Op::kWhere,
                            {*blind, b.filled({b.dtype(q), {}}, 0), b.reshape(weights, shape)});
  }

  const std::array stages = {scaled, capped, masked, b.reshape(weights, shape)};
  const int64_t stage = c.integer("qk_matmul_output_mode", 0);
  require<InvalidModelError>(stage >= 0 && stage < std::ssize(stages),
                             "qk_matmul_output_mode {} is unknown", stage);
  return {result(b.add(Op::kMatMul, {b.reshape(weights, matrices), values})), k, v, stages[stage]};
}

ValueId lower_rotary(const Context& c) {
  Builder& b = c.b;
  const bool is_split = c.rank(0) == 4, interleaved = c.flag("interleaved");
  const ValueId x = is_split ? c.input(0) : split_heads(b, c.input(0), c.integer("num_heads"));
  if (c.flag("num_heads")) c.expect_stated("num_heads", b.shape(x)[1]);
  const int64_t depth = b.shape(x)[3], given = c.integer("rotary_embedding_dim", 0);
  const int64_t turned = given == 0 ? depth : given, pairs = turned / 2;
  require(turned > 0 && turned <= depth && turned % 2 == 0, "it cannot rotate {} of {} features",
          turned, depth);

  const auto table = [&](size_t i) {
    const ValueId rows = c.has(3) ? gather(b, c.input(i), c.input(3)) : c.input(i);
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
  return is_split ? y : join_heads(b, y);
}

/// The recurrence is unrolled.
Outputs lower_linear_attention(const Context& c) {
  constexpr int64_t kMostTokens = 1024;
  constexpr size_t kState = 3, kDecay = 4, kRate = 5;
  Builder& b = c.b;
  const std::string_view rule =
      c.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const bool gated = rule.starts_with("gated"), delta = rule.ends_with("delta");
  for (const size_t i : {kQueries, kKeys, kValues}) c.expect_rank(i, 3);
  const ValueId q = with_heads(c, kQueries), k = with_heads(c, kKeys), v = with_heads(c, kValues);
  const int64_t batch = b.shape(k)[0], heads = b.shape(k)[1], tokens = b.shape(k)[2],
                depth = b.shape(k)[3];
  require<UnsupportedError>(tokens >= 1 && tokens <= kMostTokens, "it takes 1 to {} tokens at once",
                            kMostTokens);
  const int64_t query_heads = b.shape(q)[1], width = b.shape(v)[3];

  const auto token = [&](ValueId x, int64_t t) { return b.slice(x, 2, t, 1); };
  const auto column = [&](ValueId row) { return b.transpose(row, {0, 1, 3, 2}); };
  if (!gated) c.refuse_input(kDecay, fmt::format("for update_rule {}", rule));
  if (!delta) c.refuse_input(kRate, fmt::format("for update_rule {}", rule));
  ValueId decays = 0, rates = 0;
  if (gated) decays = b.activate(split_heads(b, c.input(kDecay), heads), {Op::kExp});
  if (delta) rates = split_heads(b, b.broadcast(c.input(kRate), {batch, tokens, heads}), heads);
  const TensorType state_type{c.dtype(kQueries), {batch, heads, depth, width}};
  c.expect_shape(kState, state_type.shape);
  ValueId state =
      c.has(kState) ? b.cast(c.input(kState), state_type.dtype) : b.filled(state_type, 0);
  std::vector<ValueId> results;
  for (int64_t t = 0; t < tokens; ++t) {
    if (gated) state = b.elementwise(Op::kMul, {state, column(token(decays, t))});
    ValueId update = token(v, t);
    if (delta) {
      update = b.add(Op::kSub, {update, matmul(b, token(k, t), state)});
      update = b.elementwise(Op::kMul, {update, token(rates, t)});
    }
    state = b.add(Op::kAdd, {state, b.elementwise(Op::kMul, {column(token(k, t)), update})});
    const ValueId queries = b.reshape(token(q, t), {batch, heads, query_heads / heads, depth});
    results.push_back(b.reshape(matmul(b, queries, state), {batch, 1, query_heads * width}));
  }
  const double scale = c.real("scale", 0);
  return {b.with_scalar(Op::kMul, b.concat(results, 1), scale != 0 ? scale : 1 / std::sqrt(depth)),
          c.has(kState) ? b.cast(state, c.dtype(kState)) : state};
}

// ONNX Runtime's attention operators, in terms of ONNX's own.

/// Which keys `padding` hides, to broadcast to [batch, heads, queries, keys]. It holds flags, or
/// for each item where its keys end and then perhaps where they start.
ValueId hidden_keys(Builder& b, ValueId padding, Size batch, Size keys) {
  const Shape& shape = b.shape(padding);
  if (shape.size() == 2 || shape.size() == 3) {
    const Shape flags = {shape[0], 1, shape.size() == 3 ? shape[1] : Size(1), shape.back()};
    return b.with_scalar(Op::kLessOrEqual, b.reshape(padding, flags), 0);
  }
  if (!agree(shape, {batch}) && !agree(shape, {2 * batch})) {
    fail<UnsupportedError>("a mask of shape {} is not supported", to_string(shape));
  }
  const auto bounds = [&](Size first) {
    return along(b, b.cast(b.slice(padding, 0, first, batch), DType::kInt64), 0, 4);
  };
  const ValueId after = b.elementwise(Op::kLessOrEqual, {bounds(0), counting(b, keys)});
  if (shape[0] == batch) return after;
  return b.add(Op::kMax, {after, b.elementwise(Op::kLess, {counting(b, keys), bounds(batch)})});
}

/// The result, and then the keys and values with their past. `inputs` are those of ONNX's
/// Attention.
Outputs attend(const Context& c, Operands inputs, std::optional<ValueId> padding) {
  Builder& b = c.b;
  for (const std::string_view name : {"do_rotary", "past_present_share_buffer"}) {
    require<UnsupportedError>(!c.flag(name), "{} is not supported", name);
  }
  if (padding) {
    const auto tokens = [&](ValueId x) {
      require(b.type(x).rank() >= 3, "the keys need at least 3 dimensions");
      return b.shape(x)[b.type(x).rank() - 2];
    };
    const Size keys =
        tokens(*inputs[kKeys]) + (inputs[kPastKeys] ? tokens(*inputs[kPastKeys]) : Size(0));
    const ValueId hidden = hidden_keys(b, *padding, b.shape(*inputs[kKeys])[0], keys);
    const double low = c.real("mask_filter_value", -10000);
    const ValueId added = where_else(b, hidden, b.filled({b.dtype(*inputs[kQueries]), {}}, low), 0);
    inputs[kMask] = inputs[kMask] ? b.elementwise(Op::kAdd, {*inputs[kMask], added}) : added;
  }
  const int64_t heads = c.integer("num_heads");
  Attributes attributes = {{"q_num_heads", heads},
                           {"kv_num_heads", heads},
                           {"is_causal", int64_t{c.flag("unidirectional")}},
                           {std::string(kUnguarded), int64_t{1}}};
  if (const double scale = c.real("scale", 0); scale != 0) attributes.set("scale", scale);
  const Outputs y = add_onnx_many(b, "Attention", inputs, 3, attributes);
  return {y[0], y[1], y[2]};
}

/// For queries, keys and values that lie side by side, and a past that holds both of the latter.
Outputs attend_to_projections(const Context& c, ValueId projected, std::optional<ValueId> padding,
                              std::optional<ValueId> bias, size_t past) {
  Builder& b = c.b;
  require(b.type(projected).rank() == 3, "the input needs 3 dimensions");
  const int64_t width = b.shape(projected)[2];
  const Dims sizes = c.attributes().dims("qkv_hidden_sizes", Dims(3, width / 3));
  require(sizes.size() == 3 && element_count(sizes) > 0 && sizes[0] + sizes[1] + sizes[2] == width,
          "the weights do not hold queries, keys and values");
  Operands inputs = {b.slice(projected, 2, 0, sizes[0]), b.slice(projected, 2, sizes[0], sizes[1]),
                     b.slice(projected, 2, width - sizes[2], sizes[2]), bias};
  if (c.has(past)) c.expect_rank(past, 5);
  for (const int64_t i : {0, 1})
    inputs.push_back(c.has(past) ? pick(b, c.input(past), 0, i) : c.optional(past));
  const Outputs y = attend(c, inputs, padding);
  if (!c.has_output(1)) return {y[0]};
  return {y[0], b.concat({with_new_axis(b, y[1], 0), with_new_axis(b, y[2], 0)}, 0)};
}

Outputs lower_packed_attention(const Context& c) {
  const ValueId projected = plus_input(c, matmul(c.b, c.input(0), c.input(1)), 2);
  return attend_to_projections(c, projected, c.optional(3), c.optional(5), 4);
}

Outputs lower_quantized_attention(const Context& c) {
  const ValueId projected = add_onnx(
      c.b, "com.microsoft.MatMulIntegerToFloat",
      {c.input(0), c.input(1), c.input(3), c.input(4), c.optional(6), c.optional(7), c.input(2)});
  return attend_to_projections(c, projected, c.optional(5), std::nullopt, 8);
}

Outputs lower_multi_head(const Context& c) {
  Builder& b = c.b;
  // A packed input is [batch, tokens, heads, parts, depth].
  const auto unpacked = [&](size_t i, int64_t part) {
    c.expect_rank(i, 5);
    const Shape& shape = c.shape(i);
    return b.reshape(pick(b, c.input(i), 3, part), {shape[0], shape[1], shape[2] * shape[4]});
  };
  std::array<ValueId, 3> parts = {};
  if (!c.has(1)) {
    parts = {unpacked(0, 0), unpacked(0, 1), unpacked(0, 2)};
  } else if (!c.has(2)) {
    parts = {c.input(0), unpacked(1, 0), unpacked(1, 1)};
  } else {
    parts = {c.input(0), c.input(1), c.input(2)};
  }
  // Keys and values that are split into heads have their bias already.
  int64_t start = 0;
  for (ValueId& part : parts) {
    if (!c.has(3) || b.type(part).rank() != 3) break;
    c.expect_rank(3, 1);
    const int64_t width = b.shape(part)[2];
    part = b.elementwise(Op::kAdd, {part, b.slice(c.input(3), 0, start, width)});
    start += width;
  }
  return attend(c, {parts[0], parts[1], parts[2], c.optional(5), c.optional(6), c.optional(7)},
                c.optional(4));
}

ValueId lower_microsoft_rotary(const Context& c) {
  Builder& b = c.b;
  c.expect_rank(0, 3, 4);
  require<UnsupportedError>(!c.flag("is_packed_batching"), "is_packed_batching is not supported");
  require<UnsupportedError>(c.real("scale", 1) == 1, "a scale other than 1 is not supported");
  c.expect_rank(2, 2);
  ValueId positions = c.input(1);
  if (const Size count = b.type(positions).count();
      c.rank(1) < 2 ? agree(count, 1) : count == 1) {  // That of the first token.
    const Size tokens = c.shape(0)[c.rank(0) - 2];
    positions = b.elementwise(Op::kAdd, {counting(b, tokens, 1, 2), b.reshape(positions, {})});
  }
  Attributes attributes = c.attributes();
  if (c.rank(0) == 3 && attributes.integer("num_heads", 0) == 0) {
    attributes.set("num_heads", int64_t{c.shape(0)[2] / max(2 * c.shape(2)[1], 1)});
  }
  return add_onnx(b, "RotaryEmbedding", {c.input(0), c.input(2), c.input(3), positions},
                  attributes);
}

}  // namespace

Lowerings attention_lowerings() {
  return {
      // Whatever softmax_precision says, floats are computed in at least float32.
      {"Attention", lower_attention, 7,
       "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode "
       "right_window_size scale softcap softmax_precision"},
      // ONNX calls chunk_size a hint for tuning. Opset 29 changes the operator's meaning.
      {"LinearAttention", lower_linear_attention, 6,
       "chunk_size kv_num_heads q_num_heads scale update_rule", 0, 28},
      {"RotaryEmbedding", lower_rotary, 4, "interleaved num_heads rotary_embedding_dim"},
      // Only do_rotary, which is refused, reads rotary_embedding_dim.
      {"ai.onnx.preview.FlexAttention", lower_flex_attention, 3,
       "prob_mod:graph scale score_mod:graph softmax_precision"},
      {"com.microsoft.Attention", lower_packed_attention, 6,
       "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
       "rotary_embedding_dim scale unidirectional"},
      {"com.microsoft.MultiHeadAttention", lower_multi_head, 8,
       "mask_filter_value num_heads scale unidirectional"},
      {"com.microsoft.QAttention", lower_quantized_attention, 9,
       "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional"},
      {"com.microsoft.RotaryEmbedding", lower_microsoft_rotary, 4,
       "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
  };
}

}  // namespace edgewise::onnx
