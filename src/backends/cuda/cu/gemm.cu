// Linear, MatMul, and convolutions as implicit GEMMs. The host defines:
//   TILE              the members of a Tile
//   WINDOW            whether it is a convolution
//   WHOLE_X, WHOLE_W  whether each chunk of that factor is adjacent and aligned
// If the depth is in parts, sum_parts follows.

constexpr Tile kTile{TILE};
constexpr int kRows = kTile.rows, kColumns = kTile.columns, kWarpRows = kTile.warp_rows;
constexpr int kStages = kTile.stages, kWarpsAcross = kColumns / kWarpColumns;
constexpr int kGemmThreads = kRows / kWarpRows * kWarpsAcross * kWarp;
constexpr int kDepth = kStageBytes / sizeof(Real), kPitch = PITCH(kDepth);
constexpr int kStageSize = (kRows + kColumns) * kPitch;
/// Each thread stages the same chunk of every so many rows.
constexpr int kChunksOfRow = kStageBytes / kChunk, kRowsAtOnce = kGemmThreads / kChunksOfRow;
constexpr int kXTurns = kRows / kRowsAtOnce, kWTurns = kColumns / kRowsAtOnce;
constexpr int kSumPitch = kColumns + kLanes;

/// Where a row of x starts. Of a convolution, that is its image, and its window's corner in there.
struct Source {
  int at, top, left;
};

INLINE Source source_of(int item, int row, const Gemm& a) {
  if (!WINDOW) return {position(a.x, item, row)};
  const int column = take_digit(row, a.output.width), line = take_digit(row, a.output.height);
  return {pixel(a.input, row, 0, 0) + item * a.channels * a.input.channel_stride,
          line * a.down.stride - a.down.pad_before, column * a.across.stride - a.across.pad_before};
}

/// Stages what this thread's windows have from depth `k` on.
INLINE void stage_windows(Real* to, const Real* x, const Source (&sources)[kXTurns], int k,
                          const Gemm& a) {
  int tap = k;
  int channel = take_digit(tap, a.channels), across = take_digit(tap, a.across.size), down = tap;
  const auto find = [&](const Source& source, int& at) {
    const int line = source.top + down * a.down.dilation;
    const int column = source.left + across * a.across.dilation;
    at = source.at + line * a.input.row_stride + column * a.input.column_stride +
         channel * a.input.channel_stride;
    return down < a.down.size && is_within(line, a.input.height) &&
           is_within(column, a.input.width);
  };
  int at = 0;
  if constexpr (WHOLE_X) {
    EACH(turn, kXTurns) {
      const bool is_inside = find(sources[turn], at);
      stage<true>(to + turn * kRowsAtOnce * kPitch, x, at, is_inside ? kChunkLanes : 0, 1);
    }
  } else {
    Real values[kXTurns][kChunkLanes];
    EACH(i, kChunkLanes) {
      EACH(turn, kXTurns) values[turn][i] = find(sources[turn], at) ? x[at] : Real{};
      if (++channel == a.channels) channel = 0, ++across;
      if (across == a.across.size) across = 0, ++down;
    }
    EACH(turn, kXTurns) EACH(i, kChunkLanes) to[turn * kRowsAtOnce * kPitch + i] = values[turn][i];
  }
}

KERNEL(kGemmThreads)
gemm(const Real* x, const Real* w, const Real* bias, const Real* residual, float* partials, Real* y,
     int* overflow, const Gemm a) {
  int item = block_index();
  const int first_column = take_digit(item, parts_of(a.columns, kColumns)) * kColumns;
  const int first_row = take_digit(item, parts_of(a.rows, kRows)) * kRows;
  const int part = take_digit(item, a.parts), first_k = part * a.depth_of_part;
  const int slices = parts_of(least(a.depth - first_k, a.depth_of_part), kDepth);

  // Rows and columns past the end repeat the last, and are not stored.
  const int own_row = thread_index() / kChunksOfRow;
  const int own_k = thread_index() % kChunksOfRow * kChunkLanes;
  Source sources[kXTurns];
  int filters[kWTurns];
  EACH(turn, kXTurns) {
    sources[turn] = source_of(item, least(first_row + own_row + turn * kRowsAtOnce, a.rows - 1), a);
  }
  EACH(turn, kWTurns) {
    const int column = least(first_column + own_row + turn * kRowsAtOnce, a.columns - 1);
    filters[turn] = position(a.w, item, column);
  }

  Real* const stages = static_cast<Real*>(shared_memory());
  const int warp_row = warp_index() / kWarpsAcross * kWarpRows;
  const int warp_column = warp_index() % kWarpsAcross * kWarpColumns;
  float sums[kWarpRows / 16][kWarpColumns / 8][4] = {};
  ROLLED for (int slice = 1 - kStages; slice < slices; ++slice) {
    if (slice >= 0) {
      wait_for_copies<kStages - 2>();
      sync_block();  // This slice has arrived, and all warps are done with the one before.
    }
    if (const int ahead = slice + kStages - 1; ahead < slices) {
      Real* const to = stages + ahead % kStages * kStageSize + own_row * kPitch + own_k;
      const int k = first_k + ahead * kDepth + own_k;
      const auto stage_row = [&](int row) { return to + row * kPitch; };
      if constexpr (WINDOW) {
        stage_windows(to, x, sources, k, a);
      } else {
        const int stride = WHOLE_X ? 1 : a.x.column_stride;
        EACH(turn, kXTurns) {
          stage<WHOLE_X>(stage_row(turn * kRowsAtOnce), x, sources[turn].at + k * stride,
                         a.depth - k, stride);
        }
      }
      const int stride = WHOLE_W ? 1 : a.w.column_stride;
      EACH(turn, kWTurns) {
        stage<WHOLE_W>(stage_row(kRows + turn * kRowsAtOnce), w, filters[turn] + k * stride,
                       a.depth - k, stride);
      }
    }
    commit_copies();
    if (slice < 0) continue;
    const Real* const staged = stages + slice % kStages * kStageSize;
    multiply<kDepth, false>(sums, staged + warp_row * kPitch, kPitch,
                            staged + (kRows + warp_column) * kPitch, kPitch);
  }

  // The sums go through shared memory, so that each thread gets whole vectors of them.
  sync_block();
  float* const tile = static_cast<float*>(shared_memory());
  float* const corner =
      tile + (warp_row + lane_index() / 4) * kSumPitch + warp_column + lane_index() % 4 * 2;
  EACH(i, kWarpRows / 16) EACH(j, kWarpColumns / 8) EACH(e, 4) {
    corner[(16 * i + e / 2 * 8) * kSumPitch + 8 * j + e % 2] = sums[i][j][e];
  }
  sync_block();
  constexpr int kVectorsOfRow = kColumns / kLanes;
  const int own_column = thread_index() % kVectorsOfRow * kLanes;
  const int column = first_column + own_column, rows = least(kRows, a.rows - first_row);
  if (column >= a.columns) return;
  ROLLED for (int i = thread_index() / kVectorsOfRow; i < rows; i += kGemmThreads / kVectorsOfRow) {
    const Vector sum = load(tile + i * kSumPitch + own_column, kLanes);
    if (a.parts > 1) {
      const int at = partial_position(part, item, first_row + i, column, a);
      store(partials + at, sum, overflow, kLanes);
    } else {
      finish(sum, item, first_row + i, column, bias, residual, y, overflow, a);
    }
  }
}
