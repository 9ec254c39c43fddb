#pragma once

#include "compiler/model_file.h"

namespace edgewise {

/// Gives the junctions of one model their numbers.
class Junctions {
 public:
  explicit Junctions(uint64_t first_number) : next_(first_number) {}

  /// Replaces `remainder` with an equal one, if one is still in use.
  uint64_t number(std::shared_ptr<const onnx::Remainder>& remainder);

 private:
  struct Known {
    std::weak_ptr<const onnx::Remainder> remainder;
    uint64_t number;
  };

  std::map<std::string, Known> by_key_;
  uint64_t next_;
};

/// The stages that a container is to hold, so that it runs without a compiler.
struct Exploration {
  /// The first is for the typical sizes of the inputs.
  std::vector<ImportedStage> stages;
  /// The nodes after which nothing could be planned ahead, as errors name them.
  std::vector<std::string> dead_ends;
};

/// Follows every branch of the model, and the edges of the sizes that each stage takes. `shapes`
/// has the fixed inputs, and `open` the others.
Exploration explore(const ModelFile& file, const Shapes& shapes, const Ranges& open,
                    Junctions& junctions);

}  // namespace edgewise
