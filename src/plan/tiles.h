#pragma once

#include "plan/memory.h"
#include "program/backend.h"

namespace edgewise {

/// Finds runs of steps whose tensors outgrow the cache although slices of them along the first axis
/// never meet, and makes each slice a tile that goes through the whole run before the next starts.
/// Tensors that live only within a run move to Space::kTile. Results do not change.
void tile_batches(std::vector<DraftStep>& drafts, const Backend& backend);

}  // namespace edgewise
