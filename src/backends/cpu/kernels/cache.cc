// Kernels on the key/value cache of a decoder.
#include "ops/cache.h"

#include <atomic>
#include <cmath>

#include "backends/cpu/kernel.h"

namespace edgewise::cpu {
namespace {

class AppendCacheJob final : public GridJob {
 public:
  struct Problem {
    Matrices x;
    Vector cache, past;
  };

  static bool computes(const Step& step) {
    return step.op == Op::kAppendCache && has_elements(step);
  }

  static Problem read(StepReader& in) {
    return {in.input(0, Matrices::of), in.vector(1), in.vector(2)};
  }

  static double cycles(const Variant& /*variant*/, const Step& step, const Problem& /*problem*/) {
    return 5 * static_cast<double>(step.inputs[0].type.count());
  }

  AppendCacheJob(const Variant& variant, const Step& step, const Problem& problem,
                 const Workload& workload)
      : GridJob(variant, {Split(step.inputs[0].shape()[0], workload.tasks(1), 32)}),
        slot_(step.op.get<ops::AppendCache>().slot),
        tokens_(step.inputs[0].shape()[0]),
        pages_(step.inputs[1].shape()[0]),
        page_size_(step.inputs[1].shape()[1]),
        output_offset_(step.output().layout.offset()),
        is_half_(step.inputs[1].type.dtype == DType::kFloat16),
        p_(problem) {}

  void compute(const Call& call, const Range& tokens, const Range& /*columns*/) const override {
    const int64_t past = *p_.past.in<int64_t>(call);
    const int64_t end = ops::AppendCache::checked_end(past, tokens_, pages_);
    if (tokens.first == 0) call.output<int64_t>()[output_offset_] = end;
    const int64_t stride = slot_.feature_stride();
    for (int64_t token = tokens.first; token < tokens.end(); ++token) {
      const float* x = call.operand(0) + p_.x.starts.at(token);
      for (int64_t head = 0; head < slot_.heads; ++head, x += p_.x.row_stride) {
        const int64_t at = p_.cache.offset + slot_.position(page_size_, head, past + token);
        for (int64_t i = 0; i < slot_.depth; ++i) {
          const float value = x[i * p_.x.column_stride];
          if (is_half_) {
            call.operand<uint16_t>(1)[at + i * stride] = cached_half(value);
          } else {
            call.operand(1)[at + i * stride] = value;
          }
        }
      }
    }
  }

 private:
  CacheSlot slot_;
  int64_t tokens_, pages_, page_size_, output_offset_;
  bool is_half_;
  Problem p_;
};

/// All query heads that share a cached head go through it together, so it is read once.
///
/// Keys are taken in chunks that start at fixed places. Each chunk gives a partial result, and
/// those are merged in order. So the bits are the same whether a token comes alone or in a prompt,
/// and the chunks of a lone token can go to different threads.
class CachedAttentionJob final : public GridJob {
 public:
  struct Problem {
    Matrices queries;
    Vector cache, spans, mask;
    int64_t output_offset;
  };

  static bool computes(const Step& step) {
    return step.op == Op::kCachedAttention && has_elements(step) && group_of(step) <= kMaxRows;
  }

  static Problem read(StepReader& in) {
    const Matrices queries = in.input(cached::kQueries, Matrices::of);
    in.expect((queries.column_stride == 1) && is_contiguous(in.step.output()));
    return {queries, in.vector(cached::kCache), in.vector(cached::kSpans), in.vector(cached::kMask),
            in.step.output().layout.offset()};
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& /*problem*/) {
    constexpr double kTypicalPages = 8;
    return kTypicalPages * static_cast<double>(step.op.macs(step.input_types())) /
           variant.isa.lanes;
  }

  CachedAttentionJob(const Variant& variant, const Step& step, const Problem& problem,
                     const Workload& workload)
      : GridJob(variant),
        op_(step.op.get<ops::CachedAttention>()),
        tokens_(step.output().shape()[0]),
        group_(group_of(step)),
        masks_(step.inputs[cached::kMask].shape()[0]),
        capacity_(step.inputs[cached::kMask].shape()[2]),
        page_size_(step.inputs[cached::kCache].shape()[1]),
        is_half_(step.inputs[cached::kCache].type.dtype == DType::kFloat16),
        block_tokens_(std::clamp<int64_t>(kBlockRows / group_, 1, tokens_)),
        partial_size_(op_.values.pitch() + kHeader),
        p_(problem) {
    const int64_t chunks = ceil_div(capacity_, kChunk), rows = block_tokens_ * group_;
    const bool shares_keys = tokens_ == 1 && workload.threads > 1;
    const int64_t parts = shares_keys ? std::min<int64_t>(chunks, int64_t{2} * workload.threads)
                                      : ceil_div(tokens_, block_tokens_);
    grid_ = {Split(op_.keys.heads, op_.keys.heads), Split(parts, parts)};
    if (shares_keys) {
      shared_partials_.resize(op_.keys.heads * chunks * rows * partial_size_);
      arrivals_ = std::vector<Arrivals>(op_.keys.heads);
    }
    scratch_bytes_ = bytes_of(rows * (kChunk + 2 * partial_size_) +
                              std::max(op_.keys.head_size(), op_.values.head_size()));
  }

  void compute(const Call& call, const Range& heads, const Range& parts) const override {
    const bool shares_keys = !arrivals_.empty();
    const Queries queries =
        queries_of(call, heads.first, shares_keys ? 0 : parts.first * block_tokens_);
    const int64_t size = queries.count * partial_size_, chunks = ceil_div(capacity_, kChunk);
    float *merged = call.scratch.at(), *own = merged + size, *work = own + size;
    const auto partial = [&](int64_t chunk) {
      return shares_keys ? &shared_partials_[(heads.first * chunks + chunk) * size] : own;
    };
    const int64_t first = queries.first / kChunk, end = ceil_div(queries.end, kChunk);
    if (shares_keys) {
      const int64_t count = grid_.columns.parts();
      for (int64_t chunk = first + parts.first; chunk < end; chunk += count) {
        attend(call, queries, chunk, partial(chunk), work);
      }
      if (!arrivals_[heads.first].is_last(call.seed, count)) return;
    }
    std::fill_n(merged, size, 0.0F);
    for (int64_t chunk = first; chunk < end; ++chunk) {
      if (!shares_keys) attend(call, queries, chunk, own, work);
      for (int64_t at = 0; at < size; at += partial_size_) merge(merged + at, partial(chunk) + at);
    }
    for (int64_t i = 0; i < queries.count; ++i, merged += partial_size_) {
      const float *sums = merged + kHeader, share = merged[kTotal] == 0 ? 0 : 1 / merged[kTotal];
      micro().blend({1, &sums, &share, queries.outputs[i], op_.values.depth});
    }
  }

 private:
  static constexpr int64_t kChunk = 4 * kPageTokens, kBlockRows = 48;
  /// A partial result is a PartialSoftmax, and after a header of this size the weighted values.
  static constexpr int64_t kLargest = 0, kTotal = 1, kHeader = 16;

  /// Those that go through one cached head together.
  struct Queries {
    int64_t head, count;
    /// The keys that any of them sees.
    int64_t first, end;
    RowTable<const float> rows, masks;
    RowTable<float> outputs;
    std::array<Range, kMaxRows> spans;
  };

  /// Counts the tasks of a head that are done. A run that was cut short leaves a count behind, so
  /// that is tagged with the run.
  class alignas(64) Arrivals {
   public:
    bool is_last(uint64_t run, int64_t tasks) {
      constexpr int kCountBits = 16;
      const uint64_t tag = run << kCountBits;
      uint64_t old = state_.load(), count = 0;
      do {
        count = (old ^ tag) >> kCountBits == 0 ? (old ^ tag) + 1 : 1;
      } while (!state_.compare_exchange_weak(old, tag | count % tasks));
      return std::cmp_equal(count, tasks);
    }

   private:
    std::atomic<uint64_t> state_ = 0;
  };

  static int64_t group_of(const Step& step) {
    return step.output().shape()[1] / step.op.get<ops::CachedAttention>().keys.heads;
  }

  Queries queries_of(const Call& call, int64_t head, int64_t first_token) const {
    Queries queries;  // NOLINT(cppcoreguidelines-pro-type-member-init): the tables are large.
    queries.head = head;
    queries.count = std::min(block_tokens_, tokens_ - first_token) * group_;
    queries.first = capacity_;
    queries.end = 0;
    for (int64_t i = 0; i < queries.count; ++i) {
      const int64_t token = first_token + i / group_, own = head * group_ + i % group_;
      const int64_t line = own % masks_ * tokens_ + token;
      const KeySpan span = reinterpret_cast<const KeySpan*>(p_.spans.in<int32_t>(call))[line];
      const int64_t first = std::clamp<int64_t>(span.first, 0, capacity_);
      const int64_t end = std::clamp<int64_t>(span.end, first, capacity_);
      queries.spans[i] = {first, end - first};
      if (first < end) {
        queries.first = std::min(queries.first, first);
        queries.end = std::max(queries.end, end);
      }
      queries.rows[i] = call.operand(cached::kQueries) + p_.queries.starts.at(token) +
                        own * p_.queries.row_stride;
      queries.masks[i] = span.has_mask != 0 ? p_.mask.in(call) + line * capacity_ : nullptr;
      queries.outputs[i] = call.output() + p_.output_offset +
                           (token * op_.keys.heads * group_ + own) * op_.values.depth;
    }
    return queries;
  }

  /// `count` elements of the cache as floats. It starts to fetch those from `next` on.
  const float* fetch(const Call& call, int64_t at, int64_t count, int64_t next,
                     float* buffer) const {
    if (!is_half_) return p_.cache.in(call) + at;
    const auto* halves = p_.cache.in<uint16_t>(call);
    micro().widen_halves(buffer, halves + at, count, halves + next);
    return buffer;
  }

  /// The GEMM of `args`, whatever its columns are.
  void multiply(GemmArgs args, int64_t depth) const {
    const Segment segment{0, depth};
    args.segments = &segment;
    args.segment_count = 1;
    const int64_t lanes = isa().lanes, width = (isa().registers > 16 ? 4 : 2) * lanes;
    for (int64_t left = args.columns; left > 0;
         left -= width, args.b += width, args.c_offset += width) {
      args.columns = std::min(left, width);
      micro().gemm[ceil_div(args.columns, lanes) - 1](args);
    }
  }

  void attend(const Call& call, const Queries& queries, int64_t chunk, float* partials,
              float* work) const {
    const int64_t start = chunk * kChunk;
    const int64_t first = std::max(queries.first, start),
                  end = std::min(queries.end, start + kChunk);
    RowTable<float> scores, sums;
    list_rows(scores.data(), work, kChunk, queries.count);
    list_rows(sums.data(), partials + kHeader, partial_size_, queries.count);
    float* buffer = work + queries.count * kChunk;
    const auto place = [&](const CacheSlot& slot, int64_t token) {
      return slot.position(page_size_, queries.head, token);
    };

    const int64_t first_page = first / kPageTokens * kPageTokens;
    for (int64_t page = first_page; page < end; page += kPageTokens) {
      const int64_t next =
          page + kPageTokens < end ? place(op_.keys, page + kPageTokens) : place(op_.values, first);
      multiply({.rows = queries.count,
                .a = queries.rows.data(),
                .b = fetch(call, place(op_.keys, page), op_.keys.depth * kPageTokens, next, buffer),
                .b_stride = kPageTokens,
                .c = scores.data(),
                .c_offset = page - start,
                .columns = std::min(end - page, kPageTokens)},
               op_.keys.depth);
    }
    for (int64_t i = 0; i < queries.count; ++i) {
      const int64_t from = std::clamp(queries.spans[i].first, first, end);
      const int64_t to = std::clamp(queries.spans[i].end(), from, end);
      std::fill(scores[i] + (first - start), scores[i] + (from - start), 0.0F);
      std::fill(scores[i] + (to - start), scores[i] + (end - start), 0.0F);
      const float* mask = queries.masks[i] != nullptr ? queries.masks[i] + from : nullptr;
      const auto [largest, total] = micro().exponentiate(scores[i] + (from - start), mask,
                                                         to - from, static_cast<float>(op_.scale));
      partials[i * partial_size_ + kLargest] = largest;
      partials[i * partial_size_ + kTotal] = total;
    }
    for (int64_t page = first_page; page < end; page += kPageTokens) {
      const int64_t from = std::max(page, first), to = std::min(page + kPageTokens, end);
      const int64_t next =
          place(to < end ? op_.values : op_.keys, to < queries.end ? to : first_page);
      multiply({.rows = queries.count,
                .a = scores.data(),
                .a_offset = from - start,
                .b = fetch(call, place(op_.values, from), (to - from) * op_.values.pitch(), next,
                           buffer),
                .b_stride = op_.values.pitch(),
                .addend = page == first_page ? nullptr : sums.data(),
                .c = sums.data(),
                .columns = op_.values.depth},
               to - from);
    }
  }

  void merge(float* into, const float* partial) const {
    if (partial[kTotal] == 0) return;
    const float before = into[kTotal] == 0 ? -INFINITY : into[kLargest];
    into[kLargest] = std::max(before, partial[kLargest]);
    const std::array shares = {std::exp(before - into[kLargest]),
                               std::exp(partial[kLargest] - into[kLargest])};
    into[kTotal] = shares[0] * into[kTotal] + shares[1] * partial[kTotal];
    const std::array<const float*, 2> sums = {into + kHeader, partial + kHeader};
    micro().blend({2, sums.data(), shares.data(), into + kHeader, op_.values.depth});
  }

  ops::CachedAttention op_;
  int64_t tokens_, group_, masks_, capacity_, page_size_;
  bool is_half_;
  int64_t block_tokens_, partial_size_;
  /// These two are empty unless threads share the keys of a head.
  mutable std::vector<float> shared_partials_;
  mutable std::vector<Arrivals> arrivals_;
  Problem p_;
};

}  // namespace

void add_cache(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<AppendCacheJob>("append_cache", {isa}));
  kernels.push_back(make_kernel<CachedAttentionJob>("cached_attention", {isa}));
}

}  // namespace edgewise::cpu
