#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"
#include "ops/op.h"

namespace edgewise {

/// Applies the shape rule of `op`, and refuses results that are too large.
std::vector<TensorType> infer(const Op& op, const Attributes& attributes, Types inputs);

/// Runs the reference evaluation of one primitive.
std::vector<Tensor> evaluate(const Op& op, const Attributes& attributes,
                             std::span<const Tensor> inputs);

/// Runs a whole graph on the references. Inputs and outputs are in the graph's order.
std::vector<Tensor> interpret(const Graph& graph, std::span<const Tensor> inputs);

/// Throws unless the graph is well formed and every node passes its shape rule.
void verify(const Graph& graph);

}  // namespace edgewise
