// Some shapes, branches and loops depend on values that only a run can give. Such a model is
// imported in stages: each is a graph of fixed shapes, and ends where the import needs a value.
#pragma once

#include "edgewise/compile.h"
#include "formats/onnx/model.h"
#include "graph/graph.h"

namespace edgewise::onnx {

/// What is left of a model after a stage.
struct Remainder;

/// Tensors go by number: first the model's inputs, then the outputs of each stage in turn.
struct Stage {
  /// The first has the model's inputs, and the last has its outputs.
  Graph graph;
  /// The number of each input.
  std::vector<size_t> reads;

  /// Null after the last stage. Otherwise the next depends on the tensor `decider`.
  std::shared_ptr<const Remainder> remainder;
  size_t decider = 0;
  TensorType decider_type;
  /// The node that needs it, as errors name it.
  std::string asker;
};

/// `model` must outlive the stage and all that follow it.
Stage import_first_stage(const Model& model, const Shapes& shapes);
Stage import_next_stage(const Remainder& remainder, const Tensor& decision);

/// Throws unless `stage` is the last, for those who need a model as one graph.
void refuse_stages(const Stage& stage);

}  // namespace edgewise::onnx
