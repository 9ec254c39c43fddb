#include "plan/arena.h"

#include <algorithm>
#include <map>
#include <numeric>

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

/// For each buffer, the others that are alive at some time when it is.
std::vector<std::vector<size_t>> find_conflicts(std::span<const Lifetime> buffers) {
  std::vector<size_t> by_start(buffers.size()), alive;
  std::iota(by_start.begin(), by_start.end(), 0);
  std::ranges::stable_sort(by_start, {}, [&](size_t i) { return buffers[i].first; });
  std::vector<std::vector<size_t>> conflicts(buffers.size());
  for (const size_t i : by_start) {
    std::erase_if(alive, [&](size_t other) { return buffers[other].last < buffers[i].first; });
    conflicts[i] = alive;
    for (const size_t other : alive) conflicts[other].push_back(i);
    alive.push_back(i);
  }
  return conflicts;
}

/// Gives each buffer in turn the lowest offset that is free throughout its life.
Arena place(std::span<const Lifetime> buffers, const std::vector<std::vector<size_t>>& conflicts,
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

}  // namespace

Arena pack_arena(std::span<const Lifetime> buffers) {
  std::vector<Lifetime> aligned(buffers.begin(), buffers.end());
  for (Lifetime& buffer : aligned) buffer.bytes = round_up(buffer.bytes, kAlignment);
  const int64_t peak = peak_live(aligned);
  const std::vector<std::vector<size_t>> conflicts = find_conflicts(aligned);

  // Start with the largest first. Then let whatever sticks out above the peak go earlier, and
  // retry.
  constexpr int kAttempts = 64;
  std::vector<double> priority;
  priority.reserve(aligned.size());
  for (const Lifetime& buffer : aligned) priority.push_back(static_cast<double>(buffer.bytes));
  std::vector<size_t> order(aligned.size());
  std::iota(order.begin(), order.end(), 0);
  Arena best;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    std::ranges::stable_sort(order, std::greater<>(), [&](size_t i) { return priority[i]; });
    const Arena arena = place(aligned, conflicts, order);
    if (attempt == 0 || arena.bytes < best.bytes) best = arena;
    if (best.bytes == peak) break;
    for (size_t i = 0; i < aligned.size(); ++i) {
      if (arena.offsets[i] + aligned[i].bytes > peak) priority[i] *= 1.5;
    }
  }
  best.peak_live_bytes = peak;
  return best;
}

}  // namespace edgewise
