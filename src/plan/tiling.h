// The three ways in which a tensor is kept from being stored whole. Each asks the operators' region
// rules what a part of a result needs, and they differ in who walks the parts: a kernel (chains),
// the executor's threads (tiles), or the graph itself (bands).
#pragma once

#include "plan/lower.h"

namespace edgewise {

/// `graph` with a Chain in place of each pair of nodes that `backend` computes faster as one.
/// Values keep their numbers. Empty if there is no such pair.
std::optional<Graph> with_chains(const Graph& graph, const Backend& backend);

/// Finds runs of steps whose tensors outgrow the cache although slices of them along the first axis
/// never meet, and makes each slice a tile that goes through the whole run before the next starts.
/// Tensors that live only within a run move to Space::kTile. Results do not change.
void tile_batches(std::vector<DraftStep>& drafts, const Backend& backend);

/// A graph with the same results that stores no tensor above `largest_bytes` if it can help it.
/// What such tensors lead to is computed in bands, of the batch or else of an image's rows, and
/// each band computes just the part of them that it needs. Rows that windows share between two
/// bands are computed twice. The graph's values keep their ids.
Graph in_bands(const Graph& graph, int64_t largest_bytes);

}  // namespace edgewise
