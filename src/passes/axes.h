// The axes of a graph's inputs and outputs: their order, what they stand for, and where they lead.
#pragma once

#include "edgewise/axes.h"
#include "graph/graph.h"

namespace edgewise {

/// Makes the named inputs and outputs channels-last, by adding transposes that the other passes and
/// the planner then erase. Throws if a name is unknown or has no spatial axis.
Graph with_port_layouts(Graph graph, const TensorLayouts& inputs, const TensorLayouts& outputs);

/// What a graph takes the axes of its inputs for, by the name of the input.
std::map<std::string, InputAxes> find_input_axes(const Graph& graph);

/// Follows the items of a batch, which all inputs have along axis 0, to each output of `graph`.
std::vector<BatchSplit> split_batch(const Graph& graph);

/// See BatchSplit::part().
Tensor batch_part(const BatchSplit& split, const Tensor& output, int64_t item);

/// The least and the greatest that each element of an index tensor can be, whatever the inputs are.
/// Both are float64, and infinite where nothing is known.
struct IndexBounds {
  Tensor low;
  Tensor high;
};

/// For the int32 and int64 values that nodes compute and of which something is known, such as
/// argmax(x) + offsets.
std::map<ValueId, IndexBounds> find_index_bounds(const Graph& graph);

}  // namespace edgewise
