// Core ML packages for Apple's Neural Engine.
#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace edgewise::ane {

struct Options {
  /// kAuto keeps the int8 weights of a quantized model, and makes others float16.
  enum class Weights : uint8_t { kAuto, kFp16, kInt8 };
  /// kLoadTime keeps down what makes Apple's compiler slow: operators, and large batches.
  enum class Prefer : uint8_t { kSpeed, kLoadTime };
  /// Of linear layers. kAuto chooses for each region, counting the transposes.
  enum class Form : uint8_t { kAuto, kLinear, kConv };
  /// Whether each head of attention has operators of its own.
  enum class Heads : uint8_t { kAuto, kSplit, kWhole };

  Weights weights = Weights::kAuto;
  Prefer prefer = Prefer::kSpeed;
  Form form = Form::kAuto;
  Heads heads = Heads::kAuto;
  /// More than one makes packages that run one after the other, and are compiled apart.
  int packages = 1;
};

/// What is known to slow the first load of a model. None of it is a time.
struct Proxies {
  int64_t operators = 0;
  /// The longest first axis of a product's input, among those with three axes or more.
  int64_t largest_batch = 1;
  /// The operators in the longest chain.
  int64_t depth = 0;
};

struct Report {
  Proxies before;  ///< In the model's own nodes.
  Proxies after;   ///< The worst of any package, in Core ML's operators.
  /// In the order in which they run.
  std::vector<std::filesystem::path> packages;
  /// The names of ports that Core ML cannot keep, each with the identifier that it gets.
  std::vector<std::pair<std::string, std::string>> renamed;
  int64_t transposes = 0;
  /// By the cost model. It ranks variants, and does not predict a device.
  double estimated_seconds = 0;
  /// For the user: renamed ports, and work that may leave the engine.
  std::vector<std::string> notices;
};

struct Variant {
  std::string name;  ///< Fit for a file name.
  Options options;
};

// These take a model's graph as it was written, and erase its spelling themselves. A canonical
// graph will do too, unless it computes in integers. They throw if Core ML cannot say some node.

/// Writes the package `path`; or, for several, "STEM-1of3.mlpackage" and so on beside it.
Report export_packages(const Graph& graph, const std::filesystem::path& path,
                       const Options& options = {});

/// The alternatives to `chosen` that are worth timing on a device. Each is another program.
std::vector<Variant> variants(const Graph& graph, const Options& chosen = {});

}  // namespace edgewise::ane
