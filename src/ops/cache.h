// The key/value cache of a decoder, and the primitives that use it.
//
// The cache is an input that AppendCache changes in place. It is a float32 or float16 matrix with
// one row for each page of tokens, so the memory in use grows with the text. Each tensor that the
// model keeps has a slot in every page. AppendCache gives the number of tokens that its slot then
// holds, and the readers take that as an input, which puts them after it.
#pragma once

#include "base/float16.h"
#include "ops/op.h"

namespace edgewise {

inline constexpr int64_t kPageTokens = 64;

/// Where a tensor [heads, tokens, depth] lies in each page.
struct CacheSlot {
  int64_t offset = 0;
  int64_t heads = 1;
  int64_t depth = 1;
  /// Whether a head's page is [depth, tokens], which suits keys, and not [tokens, pitch].
  bool transposed = false;

  /// Kernels read whole vectors.
  int64_t pitch() const { return round_up(depth, 16); }
  int64_t head_size() const { return kPageTokens * pitch(); }
  int64_t size() const { return heads * head_size(); }
  int64_t feature_stride() const { return transposed ? kPageTokens : 1; }
  /// Of the token's first feature, in a cache whose pages have `page_size` elements.
  int64_t position(int64_t page_size, int64_t head, int64_t token) const {
    return token / kPageTokens * page_size + offset + head * head_size() +
           token % kPageTokens * (transposed ? 1 : pitch());
  }

  void fields(Fields f, const std::string& prefix = "");
  /// Throws unless it lies within `cache`.
  void check(const TensorType& cache) const;
};

/// As a float16 cache holds `x`: a finite value that is too large becomes the largest there is.
inline uint16_t cached_half(float x) {
  constexpr auto kLargest = static_cast<float>(kLargestHalf);
  const bool is_finite = x - x == 0;  // NOLINT(misc-redundant-expression)
  return float16_bits(is_finite ? std::clamp(x, -kLargest, kLargest) : x);
}

/// AppendCache(x [tokens, heads, depth], cache, past) stores x after the first `past` tokens. That
/// and its result are int64 [1].
struct ops::AppendCache {
  static constexpr OpKind kind = Op::kAppendCache;
  CacheSlot slot;

  /// Gives their sum. Throws if the tokens do not fit.
  static int64_t checked_end(int64_t past, int64_t tokens, int64_t pages);

  void fields(Fields f) { slot.fields(f); }
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types) const { return {}; }
};

/// ReadCache(cache, count) gives a float32 copy [heads, tokens, depth] of a slot. It serves the
/// attention that CachedAttention cannot express.
struct ops::ReadCache {
  static constexpr OpKind kind = Op::kReadCache;
  CacheSlot slot;
  Size tokens;

  void fields(Fields f) { slot.fields(f), f("tokens", tokens); }
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types) const { return {}; }
};

/// The keys that one query sees lie from `first` to `end`.
struct KeySpan {
  int32_t first;
  int32_t end;
  /// Unless it is 0, the mask is not zero throughout the span.
  int32_t has_mask;
};

/// VisibleKeys(mask [masks, queries, keys]) gives a KeySpan for each row, as int32 [masks, queries,
/// 3], and the mask with `capacity` columns. Neither shape depends on the number of keys, so the
/// steps that read them need no binding for each token.
struct ops::VisibleKeys {
  static constexpr OpKind kind = Op::kVisibleKeys;
  /// A mask of at most this hides its key.
  static constexpr float kHidden = -1e20F;
  Size capacity;

  void fields(Fields f) { f("capacity", capacity); }
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types) const { return {}; }
};

/// The inputs of CachedAttention.
namespace cached {

inline constexpr size_t kQueries = 0;  ///< [tokens, heads, depth]
inline constexpr size_t kCache = 1;
inline constexpr size_t kKeyCount = 2;    ///< From AppendCache.
inline constexpr size_t kValueCount = 3;  ///< The same.
inline constexpr size_t kSpans = 4;       ///< From VisibleKeys, for one mask or one for each head.
inline constexpr size_t kMask = 5;        ///< The same.

}  // namespace cached

/// Attention to the keys and values in a cache, which gives [tokens, heads, depth of the values].
/// Consecutive query heads share a cached head. A query that sees no key gives zeros.
struct ops::CachedAttention {
  static constexpr OpKind kind = Op::kCachedAttention;
  double scale = 1;
  CacheSlot keys;
  CacheSlot values;

  void fields(Fields f) { f("scale", scale), keys.fields(f, "key_"), values.fields(f, "value_"); }
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types) const { return {}; }
  /// For one page of keys, since their number is data.
  int64_t macs(Types inputs) const {
    return inputs[0].shape[0] * inputs[0].shape[1] * kPageTokens * (keys.depth + values.depth);
  }
};

}  // namespace edgewise
