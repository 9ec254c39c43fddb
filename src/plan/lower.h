// The stages from units to the steps of a program: choose(), lower() and assign_memory().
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

/// A step whose operands in the arena or the tile still name numbered buffers in place of offsets.
struct DraftStep {
  Step step;
  /// See Candidate::overwritable.
  std::vector<size_t> overwritable;
};

struct Lowered {
  std::vector<DraftStep> steps;
  std::vector<WeightRecipe> recipes;
};

/// Turns choices into steps: gives each tensor a buffer, and adds the copies that layouts demand.
Lowered lower(const Units& units, const Access& access, Choices choices);

/// Lets steps work in place where they may, packs the buffers, and fills in the program's steps
/// and arena sizes.
void assign_memory(std::vector<DraftStep> drafts, Program& program);

}  // namespace edgewise
