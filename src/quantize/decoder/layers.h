// A decoder as its layers of weights, and the runs of its nodes between them.
#pragma once

#include "exec/executor.h"
#include "graph/graph.h"
#include "quantize/decoder/rounding.h"

namespace edgewise::quant {

/// A matrix that can become block weights.
struct BlockLayer {
  ValueId weights;
  /// The first Linear or Embedding that reads it.
  NodeId node;
  /// Whether it gives the logits.
  bool is_head = false;
  bool is_embedding = false;
};

/// In the order of their nodes, which is the same at all sizes.
std::vector<BlockLayer> find_block_layers(const Graph& graph);

/// By the constant that they replace.
using Replacements = std::map<ValueId, BlockWeights>;
Graph with_block_weights(Graph graph, const Replacements& replacements);

/// The values that later nodes need, each for all sequences, one after the other.
using Activations = std::map<ValueId, Tensor>;

/// Runs some consecutive nodes of a decoder of fixed sizes, on sequences that have no past.
class Segment {
 public:
  struct Shared {
    const Graph& graph;
    const Workers& workers;
    /// Every sequence uses it in turn, so no segment may end between an append and its reader.
    Tensor cache;
    std::shared_ptr<Workspace> arena = std::make_shared<Workspace>();
  };

  Segment(const Shared& shared, NodeId first, NodeId end, const Replacements& replacements = {});

  /// Adds its results to `values`, and removes those that no later node reads.
  void run(Activations& values, int64_t sequences);

 private:
  const Shared& shared_;
  std::vector<ValueId> inputs_, outputs_;
  std::vector<bool> is_read_later_;
  std::unique_ptr<Executor> executor_;
};

/// With each AppendCache right before its reader.
Graph with_late_appends(const Graph& graph);

}  // namespace edgewise::quant
