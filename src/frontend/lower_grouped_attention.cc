// ONNX Runtime's GroupQueryAttention, in terms of ONNX's Attention and RotaryEmbedding.
#include "frontend/common.h"
#include "graph/size_folding.h"

namespace edgewise::onnx {
namespace {

class GroupedAttention {
 public:
  explicit GroupedAttention(const Context& c) : c_(c), b_(c.b) {
    for (const size_t i : {kHeadSink, kKeyScale, kValueScale, kQueryCounts}) {
      require<UnsupportedError>(!c.has(i),
                                "input {} is not supported; export the model without "
                                "attention sinks, a quantized cache or padded queries",
                                i);
    }
    require<UnsupportedError>(c.integer("smooth_softmax", 0) != 1,
                              "smooth_softmax is not supported");
    require<UnsupportedError>(!c.flag("qk_output"), "qk_output is not supported");
    require<UnsupportedError>(c.flag("causal", true), "causal=0 is not supported");
    c.expect_rank(kQuery, 3);
    batch_ = c.shape(kQuery)[0];
    tokens_ = c.shape(kQuery)[1];
    if (c.has(kPastKey)) c.expect_rank(kPastKey, 4);
    const Size past = c.has(kPastKey) ? c.shape(kPastKey)[2] : Size(0);
    keys_ = max(c.size(kTotal), past);

    const std::optional<Sizes> lasts = sizes_in(b_.graph(), c.input(kLastKeys));
    appends_ = keys_ == past + tokens_ && lasts && *lasts == Sizes(lasts->size(), keys_ - 1);
    if (appends_) {
      starts_ = b_.broadcast(scalar_of(b_, past), {batch_});
      return;
    }
    // A prompt that is padded starts at 0 all the same.
    const ValueId last = b_.reshape(b_.cast(c.input(kLastKeys), DType::kInt64), {batch_});
    starts_ =
        b_.with_scalar(Op::kMax, b_.elementwise(Op::kSub, {last, scalar_of(b_, tokens_ - 1)}), 0);
  }

  Outputs lower() {
    const int64_t heads = c_.integer("num_heads"), shared = c_.integer("kv_num_heads");
    require(heads > 0 && shared > 0 && heads < 1 << 20 && heads % shared == 0,
            "{} heads cannot share {}", heads, shared);
    const auto part = [&](Input input, int64_t first, int64_t count) {
      if (c_.has(kKey)) return split_heads(b_, c_.input(input), count);
      return b_.slice(split_heads(b_, c_.input(kQuery), heads + 2 * shared), 1, first, count);
    };
    const ValueId places =
        b_.elementwise(Op::kAdd, {along(b_, starts_, 0, 2), counting(b_, tokens_, 1, 2)});
    const ValueId q = turned(normalized(part(kQuery, 0, heads), kQueryNorm), places);
    const ValueId k =
        with_past(turned(normalized(part(kKey, heads, shared), kKeyNorm), places), kPastKey);
    const ValueId v = with_past(part(kValue, heads + shared, shared), kPastValue);
    Attributes attributes = {{"softcap", c_.real("softcap", 0)}};
    if (const double scale = c_.real("scale", 0); scale != 0) attributes.set("scale", scale);
    return {join_heads(b_, add_onnx(b_, "Attention", {q, k, v, mask(places)}, attributes)), k, v};
  }

 private:
  // clang-format off
  enum Input : uint8_t {
    kQuery, kKey, kValue, kPastKey, kPastValue, kLastKeys, kTotal, kCos, kSin, kPositions, kBias,
    kHeadSink, kKeyScale, kValueScale, kQueryNorm, kKeyNorm, kQueryCounts
  };
  // clang-format on

  ValueId normalized(ValueId x, Input scale) {
    if (!c_.has(scale)) return x;
    return add_onnx(b_, "RMSNormalization", {x, c_.input(scale)},
                    {{"epsilon", c_.real("qk_norm_epsilon", 1e-6)}});
  }

  ValueId turned(ValueId x, ValueId places) {
    if (!c_.flag("do_rotary")) return x;
    c_.expect_rank(kCos, 2);
    return add_onnx(b_, "RotaryEmbedding",
                    {x, c_.input(kCos), c_.input(kSin), c_.optional(kPositions).value_or(places)},
                    {{"interleaved", int64_t{c_.flag("rotary_interleaved")}},
                     {"rotary_embedding_dim", int64_t{2 * c_.shape(kCos)[1]}}});
  }

  /// The new tokens go where the valid past ends, which its shape need not tell. Zeros follow them.
  ValueId with_past(ValueId x, Input past) {
    if (!c_.has(past)) return fit_axis(b_, x, 2, keys_);
    if (appends_) return b_.concat({c_.input(past), x}, 2);
    const ValueId is_valid =
        b_.elementwise(Op::kLess, {counting(b_, keys_, 2, 4), along(b_, starts_, 0, 4)});
    const ValueId valid = where_else(b_, is_valid, fit_axis(b_, c_.input(past), 2, keys_), 0);
    return add_onnx(b_, "TensorScatter", {valid, x, starts_});
  }

  ValueId mask(ValueId places) {
    const ValueId queries = b_.reshape(places, {batch_, 1, tokens_, 1}), keys = counting(b_, keys_);
    ValueId visible = b_.elementwise(Op::kLessOrEqual, {keys, queries});
    if (const int64_t window = c_.integer("local_window_size", -1); window >= 0) {
      const ValueId hidden = b_.elementwise(Op::kSub, {queries, scalar_of(b_, window)});
      visible = b_.add(Op::kMin, {visible, b_.elementwise(Op::kLess, {hidden, keys})});
    }
    if (!c_.has(kBias)) return visible;
    c_.expect_rank(kBias, 4);
    return where_else(b_, visible, fit_axis(b_, c_.input(kBias), 3, keys_), -HUGE_VAL);
  }

  const Context& c_;
  Builder& b_;
  Size batch_, tokens_, keys_;
  /// Whether it is known that the new tokens follow all of the past.
  bool appends_;
  /// For each item, the place of its first new token.
  ValueId starts_;
};

Outputs lower_grouped_attention(const Context& c) { return GroupedAttention(c).lower(); }

}  // namespace

Lowerings grouped_attention_lowerings() {
  return {{"com.microsoft.GroupQueryAttention", lower_grouped_attention, 17,
           "causal do_rotary kv_num_heads local_window_size num_heads qk_norm_epsilon qk_output "
           "rotary_interleaved scale smooth_softmax softcap"}};
}

}  // namespace edgewise::onnx
