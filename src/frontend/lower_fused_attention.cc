// ONNX Runtime's attention operators, in terms of ONNX's own.
#include "frontend/spelling.h"

namespace edgewise::onnx {
namespace {

/// The operands of one attention, as ONNX's operator takes them.
struct Attending {
  ValueId queries, keys, values;
  std::optional<ValueId> padding, bias, past_keys, past_values;
};

/// Which keys `padding` hides, to broadcast to [batch, heads, queries, keys]. It holds flags, or
/// for each item where its keys end and then perhaps where they start.
ValueId hidden_keys(Builder& b, ValueId padding, int64_t batch, int64_t keys) {
  const Shape& shape = b.shape(padding);
  if (shape.size() == 2 || shape.size() == 3) {
    const Shape flags = {shape[0], 1, shape.size() == 3 ? shape[1] : 1, shape.back()};
    return b.with_scalar(Op::kLessOrEqual, b.reshape(padding, flags), 0);
  }
  if (shape != Shape{batch} && shape != Shape{2 * batch}) {
    fail("a mask of shape {} is not supported", to_string(shape));
  }
  const auto bounds = [&](int64_t first) {
    return along(b, b.cast(b.slice(padding, 0, first, batch), DType::kInt64), 0, 4);
  };
  const ValueId after = b.elementwise(Op::kLessOrEqual, {bounds(0), counting(b, keys)});
  if (shape[0] == batch) return after;
  return b.add(Op::kMax, {after, b.elementwise(Op::kLess, {counting(b, keys), bounds(batch)})});
}

/// The result, and the keys and values with their past.
Outputs attend(const Site& s, const Attending& a) {
  Builder& b = s.b;
  for (const std::string_view name : {"do_rotary", "past_present_share_buffer"}) {
    require(!s.flag(name), "{} is not supported", name);
  }
  std::optional<ValueId> mask = a.bias;
  if (a.padding) {
    const auto tokens = [&](ValueId x) {
      require(b.type(x).rank() >= 3, "the keys need at least 3 dimensions");
      return b.shape(x)[b.type(x).rank() - 2];
    };
    const int64_t keys = tokens(a.keys) + (a.past_keys ? tokens(*a.past_keys) : 0);
    const ValueId hidden = hidden_keys(b, *a.padding, b.shape(a.keys)[0], keys);
    const double low = s.attributes().real("mask_filter_value", -10000);
    const ValueId added = where_else(b, hidden, b.filled({b.dtype(a.queries), {}}, low), 0);
    mask = mask ? b.elementwise(Op::kAdd, {*mask, added}) : added;
  }
  const int64_t heads = s.attributes().integer("num_heads");
  Attributes attributes = {{"q_num_heads", heads},
                           {"kv_num_heads", heads},
                           {"is_causal", int64_t{s.flag("unidirectional")}},
                           {std::string(kUnguarded), int64_t{1}}};
  if (const double scale = s.attributes().real("scale", 0); scale != 0)
    attributes.set("scale", scale);
  Outputs outputs =
      spell_all(b, "Attention", {a.queries, a.keys, a.values, mask, a.past_keys, a.past_values},
                attributes, 3);
  outputs.resize(3);
  return outputs;
}

/// For queries, keys and values that lie side by side, and a past that holds both of the latter.
Outputs attend_to_projections(const Site& s, ValueId projected, std::optional<ValueId> padding,
                              std::optional<ValueId> bias, size_t past) {
  Builder& b = s.b;
  require(b.type(projected).rank() == 3, "the input needs 3 dimensions");
  const int64_t width = b.shape(projected)[2];
  const Dims sizes = s.attributes().dims("qkv_hidden_sizes", Dims(3, width / 3));
  require(sizes.size() == 3 && element_count(sizes) > 0 && sizes[0] + sizes[1] + sizes[2] == width,
          "the weights do not hold queries, keys and values");
  Attending a{b.slice(projected, 2, 0, sizes[0]), b.slice(projected, 2, sizes[0], sizes[1]),
              b.slice(projected, 2, width - sizes[2], sizes[2]), padding, bias};
  if (s.has(past)) {
    expect_rank(s, past, 5);
    a.past_keys = pick(b, s.input(past), 0, 0);
    a.past_values = pick(b, s.input(past), 0, 1);
  }
  const Outputs y = attend(s, a);
  if (s.node.outputs.size() < 2 || s.node.outputs[1].empty()) return {y[0]};
  return {y[0], b.concat({with_new_axis(b, y[1], 0), with_new_axis(b, y[2], 0)}, 0)};
}

Outputs lower_packed_attention(const Site& s) {
  ValueId projected = spell(s.b, "MatMul", {s.input(0), s.input(1)});
  if (s.has(2)) projected = s.b.elementwise(Op::kAdd, {projected, s.input(2)});
  return attend_to_projections(s, projected, optional_input(s, 3), optional_input(s, 5), 4);
}

Outputs lower_quantized_attention(const Site& s) {
  const ValueId projected = spell(s.b, "com.microsoft.MatMulIntegerToFloat",
                                  {s.input(0), s.input(1), s.input(3), s.input(4),
                                   optional_input(s, 6), optional_input(s, 7), s.input(2)});
  return attend_to_projections(s, projected, optional_input(s, 5), std::nullopt, 8);
}

Outputs lower_multi_head(const Site& s) {
  Builder& b = s.b;
  // A packed input is [batch, tokens, heads, parts, depth].
  const auto unpacked = [&](size_t i, int64_t part) {
    expect_rank(s, i, 5);
    const Shape& shape = s.shape(i);
    return b.reshape(pick(b, s.input(i), 3, part), {shape[0], shape[1], shape[2] * shape[4]});
  };
  std::array<ValueId, 3> parts = {};
  if (!s.has(1)) {
    parts = {unpacked(0, 0), unpacked(0, 1), unpacked(0, 2)};
  } else if (!s.has(2)) {
    parts = {s.input(0), unpacked(1, 0), unpacked(1, 1)};
  } else {
    parts = {s.input(0), s.input(1), s.input(2)};
  }
  // Keys and values that are split into heads have their bias already.
  int64_t start = 0;
  for (ValueId& part : parts) {
    if (!s.has(3) || b.type(part).rank() != 3) break;
    expect_rank(s, 3, 1);
    const int64_t width = b.shape(part)[2];
    part = b.elementwise(Op::kAdd, {part, b.slice(s.input(3), 0, start, width)});
    start += width;
  }
  return attend(s, {parts[0], parts[1], parts[2], optional_input(s, 4), optional_input(s, 5),
                    optional_input(s, 6), optional_input(s, 7)});
}

Outputs lower_microsoft_rotary(const Site& s) {
  Builder& b = s.b;
  require(s.rank(0) == 3 || s.rank(0) == 4, "the input needs 3 or 4 dimensions");
  require(!s.flag("is_packed_batching"), "is_packed_batching is not supported");
  require(s.attributes().real("scale", 1) == 1, "a scale other than 1 is not supported");
  expect_rank(s, 2, 2);
  ValueId positions = s.input(1);
  if (b.type(positions).count() == 1) {  // That of the first token.
    const int64_t tokens = s.shape(0)[s.rank(0) - 2];
    positions = b.elementwise(Op::kAdd, {counting(b, tokens, 1, 2), b.reshape(positions, {})});
  }
  Attributes attributes = s.attributes();
  if (s.rank(0) == 3 && attributes.integer("num_heads", 0) == 0) {
    attributes.set("num_heads", s.shape(0)[2] / std::max<int64_t>(2 * s.shape(2)[1], 1));
  }
  return {spell(b, "RotaryEmbedding", {s.input(0), s.input(2), s.input(3), positions}, attributes)};
}

}  // namespace

std::span<const Lowering> fused_attention_lowerings() {
  static const Lowering table[] = {
      {"com.microsoft.Attention", lower_packed_attention},
      {"com.microsoft.MultiHeadAttention", lower_multi_head},
      {"com.microsoft.QAttention", lower_quantized_attention},
      {"com.microsoft.RotaryEmbedding", lower_microsoft_rotary},
  };
  return table;
}

}  // namespace edgewise::onnx
