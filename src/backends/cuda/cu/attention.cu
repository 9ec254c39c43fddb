// Attention in one pass over the keys, with a running softmax, so that the scores are never stored.
// The host defines HEAD, a multiple of 32 that neither the depth nor the width exceeds.

constexpr int kAttentionThreads = kQueriesOfBlock / 16 * kWarp;
constexpr int kKeys = kWeightBytes / sizeof(Real);
constexpr int kHeadPitch = PITCH(HEAD), kWeightPitch = PITCH(kKeys);

/// Stages `Count` rows of a matrix of `rows` by `columns`, from `first` on. The rest is zeros.
template <int Count>
INLINE void stage_rows(Real* to, const Real* buffer, const Matrices& m, int item, int first,
                       int rows, int columns) {
  constexpr int kChunksOfRow = HEAD / kChunkLanes;
  const int start = position(m.items, item);
  ROLLED for (int i = thread_index(); i < Count * kChunksOfRow; i += kAttentionThreads) {
    const int row = i / kChunksOfRow, column = i % kChunksOfRow * kChunkLanes;
    const int count = first + row < rows ? columns - column : 0;
    const int at = count > 0 ? start + position(m.rows, first + row) + column * m.column_stride : 0;
    if (m.column_stride == 1 && is_aligned(buffer + at)) {
      stage<true>(to + row * kHeadPitch + column, buffer, at, count, 1);
    } else {
      stage<false>(to + row * kHeadPitch + column, buffer, at, count, m.column_stride);
    }
  }
  commit_copies();
}

/// What a lane knows of one query's softmax so far. Four lanes share the query.
struct Running {
  float peak, total;
  /// 1 once its mask has been other than minus infinity.
  float sees;
  int mask;
};

INLINE float masked(float score, int key, const Real* mask, Running& running, const Attend& a) {
  if (key >= a.keys) return -INFINITE;
  if (!a.softmax.has_mask) return score;
  const float added = value_of(mask[running.mask + key * a.softmax.mask_stride]);
  if (added != -INFINITE) running.sees = 1;
  return a.softmax.has_fill && added <= a.softmax.cutoff ? fmaxf(added, a.softmax.fill)
                                                         : score + added;
}

KERNEL(kAttentionThreads)
attention(const Real* q, const Real* k, const Real* v, const Real* mask, Real* y, int* overflow,
          const Attend a) {
  int item = block_index();
  const int first_query = take_digit(item, parts_of(a.queries, kQueriesOfBlock)) * kQueriesOfBlock;
  Real* const keys = static_cast<Real*>(shared_memory());
  Real* const values = keys + kKeys * kHeadPitch;
  Real* const queries = values + kKeys * kHeadPitch;
  Real* const weights = queries + kQueriesOfBlock * kHeadPitch;
  stage_rows<kQueriesOfBlock>(queries, q, a.q, item, first_query, a.queries, a.depth);
  stage_rows<kKeys>(keys, k, a.k, item, 0, a.keys, a.depth);

  // A lane has two queries, 8 apart, and two neighbours among each 8 keys or outputs.
  const int warp_row = warp_index() * 16, own_row = warp_row + lane_index() / 4;
  const int own_column = lane_index() % 4 * 2;
  Running running[2];
  EACH(r, 2) {
    const int query = least(first_query + own_row + 8 * r, a.queries - 1);
    running[r] = {-INFINITE, 0, a.softmax.has_mask ? 0.0F : 1.0F,
                  position(a.softmax.mask, item * a.queries + query)};
  }
  float sums[1][HEAD / 8][4] = {};
  ROLLED for (int first_key = 0; first_key < a.keys; first_key += kKeys) {
    wait_for_copies<0>();
    sync_block();  // The keys have arrived, and all warps are done with the values.
    stage_rows<kKeys>(values, v, a.v, item, first_key, a.keys, a.width);
    float scores[1][kKeys / 8][4] = {};
    multiply<HEAD, false>(scores, queries + warp_row * kHeadPitch, kHeadPitch, keys, kHeadPitch);

    EACH(r, 2) {
      float peak = running[r].peak;
      EACH(j, kKeys / 8) EACH(e, 2) {
        float& score = scores[0][j][2 * r + e];
        score = masked(a.scale * score, first_key + 8 * j + own_column + e, mask, running[r], a);
        peak = fmaxf(peak, score);
      }
      peak = fold_lanes<Max>(peak, 1, 4);
      const float base = peak == -INFINITE ? 0 : peak, shrink = expf(running[r].peak - base);
      running[r].peak = peak;
      running[r].total *= shrink;
      EACH(j, HEAD / 8) EACH(e, 2) sums[0][j][2 * r + e] *= shrink;
      EACH(j, kKeys / 8) EACH(e, 2) {
        const float weight = expf(scores[0][j][2 * r + e] - base);
        running[r].total += weight;
        set(weights[(own_row + 8 * r) * kWeightPitch + 8 * j + own_column + e], weight);
      }
    }

    wait_for_copies<0>();
    sync_block();  // The values have arrived, and all warps are done with the keys.
    if (first_key + kKeys < a.keys) {
      stage_rows<kKeys>(keys, k, a.k, item, first_key + kKeys, a.keys, a.depth);
    }
    multiply<kKeys, true>(sums, weights + warp_row * kWeightPitch, kWeightPitch, values,
                          kHeadPitch);
  }

  // The results take the place of the queries. Rounded weights may add up to more than the total,
  // but a mean of float16 values is never beyond their range.
  EACH(r, 2) {
    const float total = fold_lanes<Add>(running[r].total, 1, 4);
    const bool is_blind = fold_lanes<Max>(running[r].sees, 1, 4) == 0;
    const bool is_zero = (a.softmax.zero_blind && is_blind) || (a.softmax.zero_nan && !(total > 0));
    const float share = 1 / total;
    EACH(j, HEAD / 8) EACH(e, 2) {
      float mean = is_zero ? 0 : sums[0][j][2 * r + e] * share;
      if (kIsHalf<Real> && fabsf(mean) < INFINITE) mean = clipped(mean, -65504, 65504);
      set(queries[(own_row + 8 * r) * kHeadPitch + 8 * j + own_column + e], mean);
    }
  }
  sync_block();
  constexpr int kVectorsOfRow = HEAD / kLanes;
  ROLLED for (int i = thread_index(); i < kQueriesOfBlock * kVectorsOfRow; i += kAttentionThreads) {
    const int row = i / kVectorsOfRow, column = i % kVectorsOfRow * kLanes;
    if (first_query + row >= a.queries || column >= a.width) continue;
    store(y + position(a.y, item, first_query + row, column),
          load(queries + row * kHeadPitch + column, kLanes), overflow, a.width - column,
          a.y.column_stride);
  }
}
