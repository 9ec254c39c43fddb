// What each target dislikes in a model.
#pragma once

#include "edgewise/advise.h"
#include "export/target.h"
#include "formats/onnx/model.h"
#include "plan/runtime.h"

namespace edgewise::advice {

using Effect = Finding::Effect;
using Remedy = Finding::Remedy;

inline constexpr const char* kCostModel = "Edgewise's cost model";
inline constexpr const char* kFixedShapes = "Edgewise's export, which writes fixed shapes only";

/// A kind of finding, and on whose word it is made.
struct Check {
  void report(Advice& advice, std::vector<std::string> nodes, std::string reason, std::string cure,
              std::optional<double> cost_ms = {}) const {
    advice.findings.push_back({kind, effect, std::move(nodes), std::move(reason), source,
                               std::move(cure), remedy, cost_ms});
  }

  std::string kind;
  std::string source = kCostModel;
  Remedy remedy = Remedy::kEdit;
  Effect effect = Effect::kSlowRun;
};

/// The model that is examined.
struct Subject {
  /// Its own nodes, each in primitives. A container has only the canonical graph.
  Graph written;
  /// The inputs with dimensions that neither the model nor the user has fixed.
  std::vector<TensorInfo> open_inputs;
};

// import.cc
/// Imports as much of `model` as it can, and adds a finding for each operator that it cannot.
Graph import_known_part(const onnx::Model& model, const Shapes& shapes, Advice& advice);
/// Calls `import` with `shapes` and with plausible sizes for what is open in `inputs`. A note says
/// which it took.
Subject at_plausible_sizes(std::vector<TensorInfo> inputs, const Shapes& shapes, Advice& advice,
                           const std::function<Graph(const Shapes&, Advice&)>& import);

// plan.cc
/// For one of Edgewise's own runtimes, from its `program` for `graph`. `lanes` is the number of
/// channels that its kernels compute at once.
void examine_plan(const Graph& graph, const Program& program, int64_t lanes, Advice& advice);
/// Adds the nodes that `runtime` leaves to the CPU.
void examine_fallbacks(const Graph& graph, const Program& program, const Runtime& runtime,
                       Advice& advice);

// npu.cc, and a file for each NPU
void examine_for_htp(const Subject& subject, Advice& advice);
void examine_for_ane(const Subject& subject, Advice& advice);
/// What `target` refuses, by the word of `source`: open shapes, high ranks and the nodes of
/// `legal`. Returns whether it refuses any such node.
bool add_refusals(const Subject& subject, const Graph& legal, const Accelerator& target,
                  const std::string& source, Advice& advice);
/// The nodes that float16 would spoil. `export_cures` for a target whose export keeps them in
/// float32.
void add_overflows(const Graph& legal, bool export_cures, Advice& advice);
/// For each 1x1 convolution whose input is transposed to channels first, and whose result straight
/// back. `seconds` is what that costs, given the names of the nodes, or else zero.
void add_wrapped_convs(
    const Graph& written, Advice& advice,
    const std::function<double(const Node& conv, std::span<const std::string> names)>& seconds);
/// Whether each value is one of the model's own tensors, and no detail of how a node was imported.
std::vector<bool> own_tensors(const Graph& written);
/// Whether it reduces all the pixels of an image at once.
bool is_global_pool(const Graph& written, const Node& node);

// common.cc
/// For a layer that takes `ms` with its output channels padded to a multiple of `multiple`. It is
/// no finding if they are one, if `node` is no layer, or if the model's output fixes them.
void add_odd_channels(const Graph& graph, const Node& node, int64_t multiple, double ms,
                      std::string source, Advice& advice);
/// Whether an activation needs an exponential or the like.
bool is_transcendental(const Op& op);
/// Joins findings that differ only in their nodes, drops those that cost next to nothing, and
/// sorts.
void rank(Advice& advice);

}  // namespace edgewise::advice
