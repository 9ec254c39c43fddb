#pragma once

#include "plan/units.h"

namespace edgewise {

/// Replaces the times that the backend's model gave to candidates with better ones.
using Repricing = std::function<void(std::vector<Unit>&)>;

class Runtime;
struct Tuning;

struct PlanOptions {
  /// Keeps the model as it is written: transposes and slices are copies, and no steps share tiles.
  bool as_written = false;
  /// Leaves out candidates that store a transformed copy of their weights.
  bool prefer_size = false;
  Repricing reprice;
  /// For runtimes other than the CPU; null unless they are to tune.
  Tuning* tuning = nullptr;
  /// Whether a later stage goes on from the outputs, and may do anything with them.
  bool outputs_are_read = false;
};

/// Chooses a kernel and layouts for every node of `graph`, and lays out its memory. The plan
/// depends only on the arguments.
Plan make_plan(const Graph& graph, const Backend& backend, const PlanOptions& options = {});

/// Shares the nodes out among `runtimes`, which are in order of preference, and plans each part. If
/// `cpu_takes_rest` is false, a node that none of them takes is an Error.
Plan make_plan(const Graph& graph, std::span<const Runtime* const> runtimes, const Backend& cpu,
               bool cpu_takes_rest, const PlanOptions& options = {});

/// The names and types of a graph's inputs or outputs.
std::vector<TensorInfo> describe(const Graph& graph, const std::vector<Port>& ports);

/// Prices candidates from a profile of the same graph. Those that ran get their own times. The
/// others get the model's, corrected by how far it was off for their kernel and for their node.
Repricing prices_from(const PlanProfile& profile);

/// Keeps each node to the kernels that pack its weights as `earlier` does, where there are any.
/// `earlier` is the same model for other shapes, and then the two share their weights.
Repricing same_packing_as(const Program& earlier);

}  // namespace edgewise
