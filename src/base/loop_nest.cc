#include "base/loop_nest.h"

#include <cstdlib>
#include <limits>

namespace edgewise {
namespace {

bool continues(const Loop& outer, const Loop& inner) {
  for (size_t i = 0; i < kMaxLoopOperands; ++i) {
    if (outer.strides[i] != inner.strides[i] * inner.extent) return false;
  }
  return true;
}

}  // namespace

std::optional<LoopNest> LoopNest::over(std::span<const Layout> layouts) {
  LoopNest nest;
  if (layouts[0].count() == 0) {
    nest.loops.push_back({0, {}});
    return nest;
  }
  InlineVector<Modes, kMaxLoopOperands> rest;
  for (const Layout& layout : layouts) {
    nest.offsets[rest.size()] = layout.offset();
    rest.push_back(layout.modes());
  }

  InlineVector<Loop, kMaxModes> loops;
  while (!rest[0].empty()) {
    Loop loop{std::numeric_limits<int64_t>::max()};
    for (const Modes& modes : rest)
      loop.extent = std::min<int64_t>(loop.extent, modes.back().extent);
    for (size_t i = 0; i < rest.size(); ++i) {
      Mode& mode = rest[i].back();
      if (mode.extent % loop.extent != 0 || loops.full()) return std::nullopt;
      loop.strides[i] = mode.stride;
      mode = {mode.extent / loop.extent, mode.stride * loop.extent};
      if (mode.extent == 1) rest[i].pop_back();
    }
    loops.push_back(loop);
  }

  std::sort(loops.begin(), loops.end(), [](const Loop& a, const Loop& b) {
    return std::abs(a.strides[0]) > std::abs(b.strides[0]);
  });
  for (const Loop& loop : loops) {
    if (!nest.loops.empty() && continues(nest.loops.back(), loop)) {
      nest.loops.back() = {nest.loops.back().extent * loop.extent, loop.strides};
    } else {
      nest.loops.push_back(loop);
    }
  }
  return nest;
}

int64_t LoopNest::count() const {
  int64_t count = 1;
  for (const Loop& loop : loops) count *= loop.extent;
  return count;
}

Positions LoopNest::at(int64_t iteration) const {
  Positions positions = offsets;
  for (size_t level = loops.size(); level-- > 0;) {
    const int64_t index = iteration % loops[level].extent;
    iteration /= loops[level].extent;
    for (size_t i = 0; i < kMaxLoopOperands; ++i) positions[i] += index * loops[level].strides[i];
  }
  return positions;
}

Loop LoopNest::take_innermost() {
  if (loops.empty()) return {};
  const Loop loop = loops.back();
  loops.pop_back();
  return loop;
}

}  // namespace edgewise
