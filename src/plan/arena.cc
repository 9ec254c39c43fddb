#include "plan/arena.h"

#include <map>
#include <numeric>
#include <optional>
#include <set>

#include "base/pages.h"
#include "base/shape.h"

namespace edgewise {
namespace {

int64_t peak_live(std::span<const Lifetime> buffers) {
  std::map<int64_t, int64_t> changes;
  for (const Lifetime& buffer : buffers) {
    changes[buffer.first] += buffer.bytes;
    changes[buffer.last + 1] -= buffer.bytes;
  }
  int64_t live = 0, peak = 0;
  for (const auto& change : changes) peak = std::max(peak, live += change.second);
  return peak;
}

using Conflicts = std::vector<std::vector<size_t>>;

/// How many pairs of buffers the search may look at, which keeps its time and memory linear.
size_t search_budget(size_t buffers) { return (size_t{1} << 20) + 128 * buffers; }

std::vector<size_t> in_order_of_start(std::span<const Lifetime> buffers) {
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return buffers[i].first; });
  return order;
}

/// For each buffer, the others that are alive at some time when it is. Empty if there are too many.
std::optional<Conflicts> find_conflicts(std::span<const Lifetime> buffers) {
  Conflicts conflicts(buffers.size());
  std::vector<size_t> alive;
  size_t pairs = 0;
  for (const size_t i : in_order_of_start(buffers)) {
    std::erase_if(alive, [&](size_t other) { return buffers[other].last < buffers[i].first; });
    pairs += alive.size();
    if (pairs > search_budget(buffers.size())) return std::nullopt;
    conflicts[i] = alive;
    for (const size_t other : alive) conflicts[other].push_back(i);
    alive.push_back(i);
  }
  return conflicts;
}

/// Gives each buffer in turn the lowest offset that is free throughout its life.
Arena place(std::span<const Lifetime> buffers, const Conflicts& conflicts,
            const std::vector<size_t>& order) {
  constexpr int64_t kUnplaced = -1;
  Arena arena{std::vector<int64_t>(buffers.size(), kUnplaced)};
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (const size_t i : order) {
    taken.clear();
    for (const size_t other : conflicts[i]) {
      const int64_t offset = arena.offsets[other];
      if (offset != kUnplaced) taken.emplace_back(offset, offset + buffers[other].bytes);
    }
    std::ranges::sort(taken);
    int64_t offset = 0;
    for (const auto& [begin, end] : taken) {
      if (offset + buffers[i].bytes <= begin) break;
      offset = std::max(offset, end);
    }
    arena.offsets[i] = offset;
    arena.bytes = std::max(arena.bytes, offset + buffers[i].bytes);
  }
  return arena;
}

/// Starts with the largest first. Then lets whatever sticks out above the peak go earlier, and
/// tries again.
Arena search(std::span<const Lifetime> buffers, const Conflicts& conflicts, int64_t peak) {
  constexpr size_t kMostAttempts = 64;
  size_t pairs = 0;
  for (const std::vector<size_t>& others : conflicts) pairs += others.size();
  const size_t attempts =
      std::clamp<size_t>(search_budget(buffers.size()) / (pairs / 2 + 1), 1, kMostAttempts);

  std::vector<double> priority;
  priority.reserve(buffers.size());
  for (const Lifetime& buffer : buffers) priority.push_back(static_cast<double>(buffer.bytes));
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  Arena best;
  for (size_t attempt = 0; attempt < attempts; ++attempt) {
    std::ranges::stable_sort(order, std::greater<>(), [&](size_t i) { return priority[i]; });
    const Arena arena = place(buffers, conflicts, order);
    if (attempt == 0 || arena.bytes < best.bytes) best = arena;
    if (best.bytes == peak) break;
    for (size_t i = 0; i < buffers.size(); ++i) {
      if (arena.offsets[i] + buffers[i].bytes > peak) priority[i] *= 1.5;
    }
  }
  return best;
}

/// The free parts of an endless arena.
class Gaps {
 public:
  Gaps() { add(0, INT64_MAX); }

  /// Takes from the smallest gap that is large enough.
  int64_t take(int64_t bytes) {
    const auto [size, offset] = *by_size_.lower_bound({bytes, 0});
    remove(offset);
    if (size > bytes) add(offset + bytes, size - bytes);
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (by_offset_.contains(offset + bytes)) bytes += remove(offset + bytes);
    if (const auto after = by_offset_.lower_bound(offset); after != by_offset_.begin()) {
      const auto [before, size] = *std::prev(after);
      if (before + size == offset) return add(before, remove(before) + bytes);
    }
    add(offset, bytes);
  }

 private:
  void add(int64_t offset, int64_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

  int64_t remove(int64_t offset) {
    const int64_t bytes = by_offset_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

/// Allocates and frees as a run would. It packs less tightly than the search, but does not slow
/// down when thousands of buffers are alive at once.
Arena sweep(std::span<const Lifetime> buffers) {
  Arena arena{std::vector<int64_t>(buffers.size())};
  Gaps gaps;
  std::multimap<int64_t, size_t> by_last;
  for (const size_t i : in_order_of_start(buffers)) {
    while (!by_last.empty() && by_last.begin()->first < buffers[i].first) {
      const size_t dead = by_last.extract(by_last.begin()).mapped();
      gaps.give_back(arena.offsets[dead], buffers[dead].bytes);
    }
    if (buffers[i].bytes == 0) continue;
    arena.offsets[i] = gaps.take(buffers[i].bytes);
    arena.bytes = std::max(arena.bytes, arena.offsets[i] + buffers[i].bytes);
    by_last.emplace(buffers[i].last, i);
  }
  return arena;
}

}  // namespace

Arena pack_arena(std::span<const Lifetime> buffers) {
  std::vector<Lifetime> aligned(buffers.begin(), buffers.end());
  for (Lifetime& buffer : aligned) buffer.bytes = round_up(buffer.bytes, kAlignment);
  const int64_t peak = peak_live(aligned);
  const std::optional<Conflicts> conflicts = find_conflicts(aligned);
  Arena arena = conflicts ? search(aligned, *conflicts, peak) : sweep(aligned);
  arena.peak_live_bytes = peak;
  return arena;
}

}  // namespace edgewise
