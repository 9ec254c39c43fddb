#pragma once

#include <vector>

#include "program/program.h"

namespace edgewise {

/// A step whose operands in the arena or the tile still name numbered buffers in place of offsets.
struct DraftStep {
  Step step;
  /// See Candidate::overwritable.
  std::vector<size_t> overwritable;
};

/// Lets steps work in place where they may, packs the buffers, and fills in the program's steps
/// and arena sizes.
void assign_memory(std::vector<DraftStep> drafts, Program& program);

}  // namespace edgewise
