#pragma once

#include <cstddef>
#include <vector>

namespace edgewise {

/// For each tensor of `b`, the position of its counterpart in `a`: the one of the same name, or
/// else the next that no name claims. It is the size of `a` if none is left.
std::vector<size_t> counterparts(const auto& a, const auto& b) {
  std::vector<size_t> positions(b.size(), a.size());
  std::vector<bool> taken(a.size());
  for (const bool by_name : {true, false}) {
    for (size_t i = 0; i < b.size(); ++i) {
      for (size_t j = 0; j < a.size() && positions[i] == a.size(); ++j) {
        if (!taken[j] && (!by_name || a[j].name == b[i].name)) taken[positions[i] = j] = true;
      }
    }
  }
  return positions;
}

}  // namespace edgewise
