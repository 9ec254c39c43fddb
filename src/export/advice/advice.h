// What each target dislikes in a model.
#pragma once

#include "edgewise/advise.h"
#include "export/htp/htp.h"
#include "formats/onnx/model.h"
#include "graph/graph.h"
#include "plan/runtime.h"

namespace edgewise::advice {

/// The model that is examined.
struct Subject {
  /// Its own nodes, each in primitives. A container has only the canonical graph.
  Graph written;
  /// The inputs that it declares with open dimensions.
  std::vector<TensorInfo> dynamic_inputs;
};

/// Imports as much of `model` as it can, and adds a finding for each operator that it cannot.
Subject import_known_part(onnx::Model model, const Shapes& shapes, Advice& advice);

/// For one of Edgewise's own runtimes, from its `program` for `canonical`. `lanes` is the number of
/// channels that its kernels compute at once.
void examine_plan(const Graph& canonical, const Program& program, int64_t lanes, Advice& advice);
/// Adds the nodes that `runtime` leaves to the CPU.
void examine_fallbacks(const Graph& canonical, const Program& program, const Runtime& runtime,
                       Advice& advice);
void examine_for_htp(const Subject& subject, const htp::Soc& soc, Advice& advice);
void examine_for_ane(const Subject& subject, Advice& advice);

/// Joins findings that differ only in their nodes, drops those that cost next to nothing, and
/// sorts.
void rank(Advice& advice);

}  // namespace edgewise::advice
