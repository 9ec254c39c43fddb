#pragma once

#include "plan/choose.h"
#include "plan/memory.h"

namespace edgewise {

struct Lowered {
  std::vector<DraftStep> steps;
  std::vector<WeightRecipe> recipes;
};

/// Turns choices into steps: gives each tensor a buffer, and adds the copies that layouts demand.
Lowered lower(const Units& units, const Access& access, Choices choices);

}  // namespace edgewise
