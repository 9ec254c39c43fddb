#include "ops/cache.h"

#include <cmath>

#include "base/interrupt.h"

namespace edgewise {
namespace {

const TensorType& count_type() {
  static const TensorType type{DType::kInt64, {1}};
  return type;
}

}  // namespace

void CacheSlot::fields(Fields f, const std::string& prefix) {
  f(prefix + "offset", offset), f(prefix + "heads", heads), f(prefix + "depth", depth);
  f(prefix + "transposed", transposed);
}

void CacheSlot::check(const TensorType& cache) const {
  constexpr int64_t kMost = 1 << 20;
  require(cache.rank() == 2 && (cache.dtype == DType::kFloat32 || cache.dtype == DType::kFloat16),
          "its cache is not a matrix of floats");
  require(heads > 0 && heads <= kMost && depth > 0 && depth <= kMost && offset >= 0 &&
              offset <= cache.shape[1] - size(),
          "its slot is not within the cache");
}

int64_t ops::AppendCache::checked_end(int64_t past, int64_t tokens, int64_t pages) {
  require(past >= 0 && past <= pages * kPageTokens - tokens,
          "{} tokens after {} do not fit the cache", tokens, past);
  return past + tokens;
}

TensorTypes ops::AppendCache::infer(const Signature& s) const {
  s.expect_inputs(3);
  s.expect_rank(0, 3);
  s.expect_type(0, {DType::kFloat32, {s.inputs[0].shape[0], slot.heads, slot.depth}});
  slot.check(s.inputs[1]);
  s.expect_type(2, count_type());
  return {count_type()};
}

void ops::AppendCache::evaluate(const Evaluation& e) const {
  const TensorRef &x = e.inputs[0], &cache = e.inputs[1];
  const int64_t past = e.inputs[2].get_int(0);
  e.outputs[0].set_int(0, checked_end(past, x.shape[0], cache.shape[0]));
  for (int64_t i = 0, count = x.count(); i < count; ++i) {
    const int64_t row = i / slot.depth;
    const int64_t at = slot.position(cache.shape[1], row % slot.heads, past + row / slot.heads) +
                       i % slot.depth * slot.feature_stride();
    const auto value = static_cast<float>(x.get(i));
    cache.set(at, cache.dtype == DType::kFloat16 ? float16_value(cached_half(value)) : value);
  }
}

TensorTypes ops::ReadCache::infer(const Signature& s) const {
  s.expect_inputs(2);
  slot.check(s.inputs[0]);
  s.expect_type(1, count_type());
  require(tokens <= s.inputs[0].shape[0] * kPageTokens, "the cache holds fewer tokens");
  return {{DType::kFloat32, {slot.heads, tokens, slot.depth}}};
}

void ops::ReadCache::evaluate(const Evaluation& e) const {
  const TensorRef& cache = e.inputs[0];
  const int64_t count = tokens, page_size = cache.shape[1], stride = slot.feature_stride();
  auto* next = static_cast<float*>(e.outputs[0].data);
  for (int64_t row = 0; row < slot.heads * count; ++row) {
    int64_t at = slot.position(page_size, row / count, row % count);
    for (int64_t i = 0; i < slot.depth; ++i, at += stride) {
      *next++ = cache.dtype == DType::kFloat32
                    ? static_cast<const float*>(cache.data)[at]
                    : float16_value(static_cast<const uint16_t*>(cache.data)[at]);
    }
  }
}

TensorTypes ops::VisibleKeys::infer(const Signature& s) const {
  const Shape& shape = s.only_input(3).shape;
  s.expect_type(0, {DType::kFloat32, shape});
  require(shape[2] <= capacity && capacity <= INT32_MAX, "it has too many keys");
  return {{DType::kInt32, {shape[0], shape[1], 3}},
          {DType::kFloat32, {shape[0], shape[1], capacity}}};
}

void ops::VisibleKeys::evaluate(const Evaluation& e) const {
  const Shape& shape = e.inputs[0].shape;
  const auto keys = static_cast<int32_t>(shape[2]);
  const int64_t width = capacity;
  for (int64_t row = 0; row < shape[0] * shape[1]; ++row) {
    const float* mask = static_cast<const float*>(e.inputs[0].data) + row * keys;
    int32_t first = 0, end = keys;
    while (first < end && mask[first] <= kHidden) ++first;
    while (first < end && mask[end - 1] <= kHidden) --end;
    const bool has_mask = std::any_of(mask + first, mask + end, [](float x) { return x != 0; });
    static_cast<KeySpan*>(e.outputs[0].data)[row] = {first, end, has_mask ? 1 : 0};
    float* padded = static_cast<float*>(e.outputs[1].data) + row * width;
    std::fill(std::copy_n(mask, keys, padded), padded + width, 0.0F);
  }
}

TensorTypes ops::CachedAttention::infer(const Signature& s) const {
  using namespace cached;
  s.expect_inputs(kMask + 1);
  s.expect_rank(kQueries, 3);
  s.expect_rank(kSpans, 3);
  const Size tokens = s.inputs[kQueries].shape[0], heads = s.inputs[kQueries].shape[1];
  const Size masks = s.inputs[kSpans].shape[0];
  keys.check(s.inputs[kCache]), values.check(s.inputs[kCache]);
  require(keys.heads == values.heads && heads % keys.heads == 0 && (masks == 1 || masks == heads),
          "its heads do not fit together");
  require(keys.transposed && !values.transposed, "its slots are in the wrong order");
  s.expect_type(kQueries, {DType::kFloat32, {tokens, heads, keys.depth}});
  s.expect_type(kKeyCount, count_type()), s.expect_type(kValueCount, count_type());
  s.expect_type(kSpans, {DType::kInt32, {masks, tokens, 3}});
  s.expect_type(kMask, {DType::kFloat32, {masks, tokens, s.inputs[kCache].shape[0] * kPageTokens}});
  return {{DType::kFloat32, {tokens, heads, values.depth}}};
}

void ops::CachedAttention::evaluate(const Evaluation& e) const {
  using namespace cached;
  const TensorRef &q = e.inputs[kQueries], &cache = e.inputs[kCache], &mask = e.inputs[kMask];
  const int64_t tokens = q.shape[0], heads = q.shape[1], capacity = mask.shape[2];
  for (int64_t row = 0; row < tokens * heads; ++row) {
    stop_if_interrupted();
    const int64_t head = row % heads / (heads / keys.heads);
    const int64_t line = row % heads % mask.shape[0] * tokens + row / heads;
    const KeySpan span = static_cast<const KeySpan*>(e.inputs[kSpans].data)[line];
    const int64_t first = std::max(span.first, 0), end = std::min<int64_t>(span.end, capacity);
    const auto cached_at = [&](const CacheSlot& slot, int64_t token, int64_t i) {
      return cache.get(slot.position(cache.shape[1], head, token) + i * slot.feature_stride());
    };
    const auto score = [&](int64_t j) {
      double sum = 0;
      for (int64_t i = 0; i < keys.depth; ++i)
        sum += q.get(row * keys.depth + i) * cached_at(keys, j, i);
      return scale * sum + (span.has_mask != 0 ? mask.get(line * capacity + j) : 0);
    };
    double largest = -INFINITY, total = 0;
    for (int64_t j = first; j < end; ++j) largest = std::max(largest, score(j));
    for (int64_t j = first; j < end; ++j) total += std::exp(score(j) - largest);
    float* y = static_cast<float*>(e.outputs[0].data) + row * values.depth;
    std::fill_n(y, values.depth, 0.0F);
    for (int64_t j = first; j < end; ++j) {
      const double weight = std::exp(score(j) - largest) / total;
      for (int64_t i = 0; i < values.depth; ++i)
        y[i] += static_cast<float>(weight * cached_at(values, j, i));
    }
  }
}

}  // namespace edgewise
