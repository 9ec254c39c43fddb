// The values within a model, on a few samples.
#pragma once

#include "edgewise/evaluate.h"

namespace edgewise::evaluation {

/// The inputs of one run, under the model's names.
using Feeds = std::map<std::string, OwnedTensor, std::less<>>;

/// The result of a node.
struct TracedTensor {
  /// The model's nodes that it stands for. It has at least one.
  std::vector<std::string> sources;
  std::string op;
  std::vector<int64_t> shape;
  /// The nearest traced tensors that it is computed from.
  std::vector<size_t> inputs;
  /// Some of its elements, with their row-major positions. Tensors of as many elements have the
  /// same positions.
  std::vector<float> values;
  std::vector<int64_t> positions;
};

struct Trace {
  std::vector<TracedTensor> tensors;
  bool is_quantized = false;
  /// Whether the model goes on in stages that were not traced.
  bool is_partial = false;
};

/// Runs `model` on this CPU, with every node's result as an output. The samples must have the same
/// shapes.
Trace trace_model(const EvaluatedModel& model, std::span<const Feeds> samples);

}  // namespace edgewise::evaluation
