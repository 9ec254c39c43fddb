#include "plan/tiling.h"

#include <numeric>

namespace edgewise {
namespace {

/// Tiles are the only tasks of a run, so fewer would leave threads idle.
constexpr int64_t kFewestTiles = 8;
constexpr size_t kLongestRun = 64;
/// The share of a run's time that tiles must be expected to save.
constexpr double kLeastGain = 0.01;

bool is_positionwise(const Step& step) { return step.is_copy() || step.op.has(kElementwise); }

/// Whether an input runs along the output's first axis. Those that do not, all tiles share.
bool follows_batch(const Region& region) { return !region.empty() && region[0].axis == 0; }

/// The size of the axis along which the step can be cut, or 1.
int64_t batch_of(const Step& step) {
  if (is_positionwise(step)) return step.output().type.count();
  return step.op.has(kSliceable) && follows_batch(step.op.regions(step.input_types())[0])
             ? step.output().shape()[0]
             : Size(1);
}

int64_t footprint(const Step& step) {
  int64_t bytes = 0;
  for (size_t i = 0; i < step.operand_count(); ++i) {
    if (step.operand(i).space != Space::kWeights) bytes += step.operand(i).stored_bytes();
  }
  return bytes;
}

/// The step for one tile. Empty if the tiles of some operand are not evenly spaced.
std::optional<Step> cut(Step step, int64_t tiles) {
  if (batch_of(step) % tiles != 0) return std::nullopt;
  const bool flattens = is_positionwise(step) && step.output().shape()[0] % tiles != 0;
  const Regions regions = step.op.regions(step.input_types());
  for (size_t i = 0; i < step.operand_count(); ++i) {
    if (i < regions.size() && !follows_batch(regions[i])) continue;
    Operand& operand = step.operand(i);
    const int64_t count = operand.type.count();
    const std::optional<Layout::Rows> split = operand.layout.rows(count / tiles);
    if (!split || split->starts.modes().size() != 1 || split->starts.modes()[0].stride < 0) {
      return std::nullopt;
    }
    if (flattens) operand.type.shape = {count};
    operand.type.shape[0] /= tiles;
    operand.layout = split->within.shifted(operand.layout.offset());
    operand.tile_stride = split->starts.modes()[0].stride;
  }
  step.tiles = tiles;
  return step;
}

using Buffer = std::pair<Space, int64_t>;

Buffer buffer_of(const Operand& operand) { return {operand.space, operand.location}; }

/// Whether each tile finds in the buffers that the steps write only what it wrote itself.
bool tiles_never_meet(const std::vector<Step>& steps) {
  std::map<Buffer, int64_t> strides;
  for (const Step& step : steps)
    strides.emplace(buffer_of(step.output()), step.output().tile_stride);
  return std::ranges::all_of(steps, [&](const Step& step) {
    for (size_t i = 0; i < step.operand_count(); ++i) {
      const Operand& operand = step.operand(i);
      const auto written = strides.find(buffer_of(operand));
      if (written != strides.end() && (operand.tile_stride != written->second ||
                                       operand.layout.end_position() > operand.tile_stride)) {
        return false;
      }
    }
    return true;
  });
}

class Tiler {
 public:
  Tiler(std::vector<DraftStep>& drafts, const Backend& backend)
      : drafts_(drafts), backend_(backend) {
    for (size_t time = 0; time < drafts.size(); ++time) {
      const Step& step = drafts[time].step;
      for (size_t i = 0; i < step.operand_count(); ++i) {
        uses_.try_emplace(buffer_of(step.operand(i)), time, time).first->second.second = time;
      }
    }
  }

  void tile() {
    for (size_t first = 0; first < drafts_.size();) {
      Run best;
      for (const int64_t tiles : tile_counts(first)) {
        Run run = best_run(first, tiles);
        if (run.gain > best.gain) best = std::move(run);
      }
      for (size_t i = 0; i < best.steps.size(); ++i) {
        drafts_[first + i].step = std::move(best.steps[i]);
        drafts_[first + i].step.joins_previous = i > 0;
      }
      first += std::max<size_t>(best.steps.size(), 1);
    }
  }

 private:
  struct Run {
    std::vector<Step> steps;
    double gain = 0;
  };

  /// For ever longer runs from `first`: the fewest tiles that fit the cache, or else the most.
  std::vector<int64_t> tile_counts(size_t first) const {
    std::vector<int64_t> counts;
    if (footprint(drafts_[first].step) <= backend_.cache_bytes()) return counts;
    int64_t batch = 0, bytes = 0;
    for (size_t i = first; i < std::min(first + kLongestRun, drafts_.size()); ++i) {
      batch = std::gcd(batch, batch_of(drafts_[i].step));
      bytes = std::max(bytes, footprint(drafts_[i].step));
      if (batch < kFewestTiles) break;
      const int64_t fewest = std::max(ceil_div(bytes, backend_.cache_bytes() / 2), kFewestTiles);
      int64_t tiles = std::min(fewest, batch);
      while (batch % tiles != 0 && tiles < 16 * fewest) ++tiles;
      if (batch % tiles == 0 && i > first && std::ranges::count(counts, tiles) == 0) {
        counts.push_back(tiles);
      }
    }
    return counts;
  }

  Run best_run(size_t first, int64_t tiles) const {
    Run best;
    std::vector<Step> steps;
    for (size_t i = first; i < std::min(first + kLongestRun, drafts_.size()); ++i) {
      std::optional<Step> step = cut(drafts_[i].step, tiles);
      if (!step || !backend_.estimate(*step)) break;
      steps.push_back(std::move(*step));
      if (!tiles_never_meet(steps)) break;
      if (steps.size() < 2) continue;
      Run run = priced(first, steps);
      if (run.gain > best.gain) best = std::move(run);
      if (steps.size() > best.steps.size() + 8) break;
    }
    return best;
  }

  Run priced(size_t first, std::vector<Step> steps) const {
    double before = 0, after = 0;
    for (size_t time = first; time < first + steps.size(); ++time) {
      Step& step = steps[time - first];
      for (size_t i = 0; i < step.operand_count(); ++i) {
        Operand& operand = step.operand(i);
        const auto [from, to] = uses_.at(buffer_of(operand));
        if (operand.space == Space::kArena && from >= first && to < first + steps.size()) {
          operand.space = Space::kTile;
          operand.tile_stride = 0;
        }
      }
      const double tiled = backend_.estimate(step).value() * static_cast<double>(step.tiles);
      before += step.nanoseconds;
      step.nanoseconds *= tiled / backend_.estimate(drafts_[time].step).value();
      after += step.nanoseconds;
    }
    return {std::move(steps), after < before * (1 - kLeastGain) ? before - after : 0};
  }

  std::vector<DraftStep>& drafts_;
  const Backend& backend_;
  /// The first and the last step that touch each buffer.
  std::map<Buffer, std::pair<size_t, size_t>> uses_;
};

}  // namespace

void tile_batches(std::vector<DraftStep>& drafts, const Backend& backend) {
  Tiler(drafts, backend).tile();
}

}  // namespace edgewise
