#pragma once

#include "plan/access.h"

namespace edgewise {

struct Choice {
  /// The winner, with its runners-up filled in.
  Candidate candidate;
  /// A second layout that several readers share, so that the tensor is converted only once.
  std::optional<Layout> shared_layout;
};

struct Choices {
  /// For each unit.
  std::vector<Choice> list;
  /// Of all kernels and conversions.
  double nanoseconds = 0;
};

/// Picks one candidate for each unit, so that the time of the whole graph is least.
Choices choose(const Units& units, const Access& access);

}  // namespace edgewise
