#include "plan/lower.h"

#include <numeric>

#include "base/pages.h"
#include "plan/arena.h"

namespace edgewise {
namespace {

/// Whether the step may write its output over the buffer of `old`, as far as its own reads go.
bool may_overwrite(const DraftStep& draft, const Operand& old) {
  const Operand& output = draft.step.output();
  for (size_t i = 0; i < draft.step.inputs.size(); ++i) {
    const Operand& input = draft.step.inputs[i];
    if (input.space != old.space || input.location != old.location) continue;
    if (std::ranges::count(draft.overwritable, i) == 0 || input.layout != output.layout ||
        input.type != output.type) {
      return false;
    }
  }
  return true;
}

/// Turns the buffer numbers of one space into offsets.
class Placer {
 public:
  Placer(std::span<DraftStep> drafts, Space space) : drafts_(drafts), space_(space) {
    find_lifetimes();
    if (space != Space::kDevice) work_in_place();
  }

  /// Makes the buffers take turns in as few whole allocations as they can, and gives their sizes.
  std::vector<int64_t> share_allocations() {
    std::vector<int64_t> sizes, busy_until;
    std::map<int64_t, int64_t> allocations;
    const auto allocate = [&](const Lifetime& life) {
      // The smallest that is large enough, or else the largest.
      const auto misfit = [&](size_t i) {
        return std::pair(sizes[i] < life.bytes, std::abs(sizes[i] - life.bytes));
      };
      size_t best = sizes.size();
      for (size_t i = 0; i < sizes.size(); ++i) {
        if (busy_until[i] < life.first && (best == sizes.size() || misfit(i) < misfit(best))) {
          best = i;
        }
      }
      sizes.resize(std::max(sizes.size(), best + 1));
      busy_until.resize(sizes.size());
      sizes[best] = std::max(sizes[best], round_up(life.bytes, kAlignment));
      busy_until[best] = life.last;
      return static_cast<int64_t>(best);
    };
    for (DraftStep& draft : drafts_) {
      for_each_operand(draft.step, [&](Operand& operand) {
        const auto [allocation, is_new] = allocations.try_emplace(operand.location);
        if (is_new) allocation->second = allocate(lifetimes_[operand.location]);
        operand.location = allocation->second;
      });
    }
    return sizes;
  }

  /// If `keeps_numbers`, operands name their places in `placed`, which is then sorted by offset.
  Arena place(std::vector<ArenaBuffer>& placed, bool keeps_numbers = false) {
    std::vector<Lifetime> buffers;
    std::map<int64_t, size_t> index;
    for (const auto& [location, lifetime] : lifetimes_) {
      index[location] = buffers.size();
      buffers.push_back(lifetime);
    }
    Arena arena = pack_arena(buffers);
    std::vector<size_t> order(buffers.size());
    std::iota(order.begin(), order.end(), 0);
    if (keeps_numbers)
      std::ranges::stable_sort(order, {}, [&](size_t i) { return arena.offsets[i]; });
    std::vector<int64_t> locations(buffers.size());
    for (const size_t i : order) {
      locations[i] = keeps_numbers ? std::ssize(placed) : arena.offsets[i];
      placed.push_back({arena.offsets[i], buffers[i].bytes, buffers[i].first, buffers[i].last});
    }
    for (DraftStep& draft : drafts_) {
      for_each_operand(draft.step, [&](Operand& operand) {
        operand.location = locations[index[operand.location]];
      });
    }
    return arena;
  }

 private:
  template <typename Visit>
  void for_each_operand(Step& step, const Visit& visit) const {
    for (size_t i = 0; i < step.operand_count(); ++i) {
      if (step.operand(i).space == space_) visit(step.operand(i));
    }
  }

  /// Steps that share tiles take turns, so to the arena they all run at the same time.
  bool overlaps_previous(int64_t time) const {
    return space_ == Space::kArena && time < std::ssize(drafts_) &&
           drafts_[time].step.joins_previous;
  }

  void find_lifetimes() {
    int64_t first = 0, last = -1;
    for (int64_t time = 0; time < std::ssize(drafts_); ++time) {
      if (time > last) {
        for (first = last = time; overlaps_previous(last + 1);) ++last;
      }
      Step& step = drafts_[time].step;
      for_each_operand(step, [&](const Operand& operand) {
        Lifetime& life = lifetimes_.try_emplace(operand.location, Lifetime{0, first}).first->second;
        life.bytes = std::max(life.bytes, operand.end_bytes(step.tiles).typical());
        life.last = last;
      });
    }
  }

  /// Merges each buffer that a step starts with one of the same size that the step ends.
  void work_in_place() {
    std::map<int64_t, int64_t> merged_into;
    for (int64_t time = 0; time < std::ssize(drafts_); ++time) {
      DraftStep& draft = drafts_[time];
      for_each_operand(draft.step, [&](Operand& operand) {
        if (const auto it = merged_into.find(operand.location); it != merged_into.end()) {
          operand.location = it->second;
        }
      });
      Operand& output = draft.step.outputs[0];
      if (output.space != space_ || lifetimes_[output.location].first != time ||
          overlaps_previous(time + 1)) {
        continue;
      }
      for (const size_t i : draft.overwritable) {
        const Operand& input = draft.step.inputs[i];
        if (input.space != space_ || !may_overwrite(draft, input)) continue;
        Lifetime& old = lifetimes_[input.location];
        const Lifetime& fresh = lifetimes_[output.location];
        if (old.last != time || old.bytes != fresh.bytes) continue;
        old.last = fresh.last;
        lifetimes_.erase(output.location);
        output.location = merged_into[output.location] = input.location;
        break;
      }
    }
  }

  std::span<DraftStep> drafts_;
  Space space_;
  std::map<int64_t, Lifetime> lifetimes_;
};

}  // namespace

void assign_memory(std::vector<DraftStep> drafts, Program& program) {
  const Arena arena =
      Placer(drafts, Space::kArena).place(program.buffers, program.symbols != nullptr);
  program.arena_bytes = arena.bytes;
  program.peak_live_bytes = arena.peak_live_bytes;
  std::vector<ArenaBuffer> tile_buffers;
  program.tile_bytes = Placer(drafts, Space::kTile).place(tile_buffers).bytes;
  program.device_buffers = Placer(drafts, Space::kDevice).share_allocations();
  for (DraftStep& draft : drafts) program.steps.push_back(std::move(draft.step));
}

}  // namespace edgewise
