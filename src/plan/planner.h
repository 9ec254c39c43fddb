#pragma once

#include "plan/units.h"

namespace edgewise {

/// Replaces the times that the backend's model gave to candidates with better ones.
using Repricing = std::function<void(std::vector<Unit>&)>;

struct PlanOptions {
  /// Keeps the model's spelling: transposes and slices are copies, and no steps share tiles.
  bool as_written = false;
  /// Leaves out candidates that store a transformed copy of their weights.
  bool prefer_size = false;
  Repricing reprice;
};

/// Chooses a kernel and layouts for every node of `graph`, and lays out its memory. The plan
/// depends only on the arguments.
Plan make_plan(const Graph& graph, const Backend& backend, const PlanOptions& options = {});

/// The names and types of a graph's inputs or outputs.
std::vector<TensorInfo> describe(const Graph& graph, const std::vector<Port>& ports);

}  // namespace edgewise
