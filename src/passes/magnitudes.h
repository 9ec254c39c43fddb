// How large and how small the values of a graph get, as far as that shows without samples.
//
// Proved bounds alone would say that any deep network overflows. So each value also has a size at
// each of four levels of the activations, which are the inputs and the results of layers. A level
// holds for the whole graph at once, so a quotient of two sizes knows that a norm cancels its row.
#pragma once

#include "graph/graph.h"
#include "ops/activation.h"

namespace edgewise::magnitudes {

enum Level : uint8_t {
  kLoud,    ///< Inputs are 4096, and the results of layers 1024 times their gain.
  kUsual,   ///< Activations are 1.
  kQuiet,   ///< They are 1/256.
  kSilent,  ///< Each value is as near to zero as it gets. A size of 0 stands for exact zeros.
};
inline constexpr std::array kLevels = {kLoud, kUsual, kQuiet, kSilent};

inline constexpr double kLoudInput = 4096;
/// The loud size of a first layer shows whether any inputs up to this can make it overflow.
inline constexpr double kProvedInput = 1024;

struct Range {
  /// Bounds of its finite elements.
  double low = -HUGE_VAL;
  double high = HUGE_VAL;
  /// For each level. A constant has its largest magnitude, its root mean square twice, and its
  /// smallest magnitude other than zero.
  std::array<double, kLevels.size()> sizes{};
  /// Only a constant has it.
  std::optional<double> mean;
  /// Whether it is a multiple of a result that was rounded to an integer.
  bool is_rounded = false;
  /// The most matmuls and convolutions that lie between it and an input.
  int layers = 0;

  bool is_constant() const { return mean.has_value(); }
  double bound() const { return std::max(-low, high); }
};

/// A node, or one part of a fused one: its matmul, a sum with its bias or residual, its
/// activation.
struct Operation {
  NodeId id;
  Op op;
  /// Indices of ranges.
  std::vector<size_t> inputs;
  size_t result;
};

struct Estimate {
  /// For each value, and then for each result within a fused node.
  std::vector<Range> ranges;
  /// In order.
  std::vector<Operation> operations;
};

Estimate estimate(const Graph& graph);

/// How many products go into each result of a Linear, a convolution or a MatMul. 0 for other nodes.
int64_t depth_of(const Graph& graph, const Node& node);

/// A count of terms to reckon with. An open one may well be far above its typical value.
int64_t foreseen(Size size);

}  // namespace edgewise::magnitudes
