#pragma once

#include <map>

#include "compiler/model_file.h"
#include "passes/batch_split.h"
#include "run.h"

namespace edgewise::cli {

/// Tells which part of each output belongs to each of the lines that ran as one batch.
class LineSplitter {
 public:
  /// By the name of the output.
  using Splits = std::map<std::string, BatchSplit, std::less<>>;

  LineSplitter(const RunCommand& command, std::vector<std::string> outputs);

  /// For a batch with the shapes of `inputs`. Throws if an output cannot be split.
  const Splits& splits_for(std::span<const TensorView> inputs);

 private:
  Splits follow(const Shapes& shapes) const;

  std::string path_;
  ModelFile model_;
  std::vector<std::string> outputs_;
  std::map<Shapes, Splits> known_;
};

}  // namespace edgewise::cli
