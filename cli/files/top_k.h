#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "edgewise/tensor.h"

namespace edgewise::cli {

struct RankedClass {
  size_t index = 0;
  std::string label;
  double score = 0;
  /// NaN for a NaN score, and for integer scores, whose scale is unknown.
  double probability = 0;
};

struct Ranking {
  std::string output;
  /// The best classes first, for each item of the batch.
  std::vector<std::vector<RankedClass>> items;
};

/// Ranks the first output that looks like class scores and fits the label file, if one is named.
/// Scores that all lie in [0, 1] are taken as probabilities; others go through a softmax.
Ranking rank_classes(std::span<const TensorView> outputs, const std::string& label_path, size_t k);

}  // namespace edgewise::cli
