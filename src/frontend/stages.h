// Imports a model in stages, each of which ends where the import needs a value that only a run can
// give; see program/stage.h.
#pragma once

#include "edgewise/compile.h"
#include "formats/onnx/model.h"
#include "frontend/carry.h"
#include "graph/builder.h"

namespace edgewise::onnx {

class Importer;

/// What is left of a model at a junction.
struct Remainder {
  /// Its values are the indices of the baggage's items.
  std::shared_ptr<const Importer> importer;
  Baggage baggage;
  /// The node that ended the stage before, as errors name it.
  std::string asker;
};

struct Stage {
  /// The first has the model's inputs, and the last has its outputs.
  Graph graph;
  /// The caller numbers the junctions.
  StageLinks links;
  /// Null after the last stage.
  std::shared_ptr<const Remainder> remainder;
};

/// For those who would like the model as one graph of fixed sizes, so loops are unrolled. `model`
/// must outlive the stage and all that follow it.
Stage import_first_stage(const Model& model, const Shapes& shapes);
/// For a model that is to run. The sizes that have a range in `open` become symbols, and `shapes`
/// gives their typical values.
Stage import_first_stage(const Model& model, const Shapes& shapes, const Ranges& open);
/// See Baggage::unpack().
Stage import_next_stage(const Remainder& remainder, std::span<const int64_t> arguments,
                        bool is_exact);

/// Adds all of `model` to the graph of `b`, and gives its outputs. See Context::keeps_blocks.
std::vector<Port> import_into(Builder& b, const Model& model, std::span<const ValueId> inputs,
                              bool keeps_blocks);

/// Throws unless `stage` is the last, for those who need a model as one graph.
void refuse_stages(const Stage& stage);

}  // namespace edgewise::onnx
