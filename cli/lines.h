// The results of the lines of an input list that run as one batch.
#pragma once

#include "samples.h"

namespace edgewise::cli {

/// Gives each line its part of the outputs.
class LineSplitter {
 public:
  /// For the outputs that are `wanted` of the file `model`, opened with `options`. `cure` says how
  /// to do without one that cannot be split, besides changing the batch.
  LineSplitter(std::string model, SessionOptions options, std::vector<std::string> wanted,
               std::string cure = "");

  /// Throws unless the outputs of a batch with these shapes can be split.
  const std::map<std::string, BatchSplit>& prepare(const Shapes& shapes);
  Inputs parts(const Shapes& shapes, std::span<const TensorView> outputs, size_t item);

 private:
  std::string model_;
  SessionOptions options_;
  std::vector<std::string> wanted_;
  std::string cure_;
  std::map<Shapes, std::map<std::string, BatchSplit>> splits_;
};

}  // namespace edgewise::cli
