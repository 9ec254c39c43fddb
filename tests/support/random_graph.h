#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <vector>

#include "legalize/kernels.h"

namespace edgewise::testing {

/// A small float graph of primitives, as the frontend would leave it. Its values stay near
/// 1, so any order of summation agrees within 1e-4.
Graph random_graph(uint64_t seed);

/// The graph that the CPU and the GPU plan.
inline Graph optimized(Graph graph) { return legalize_for_kernels(std::move(graph)); }

/// Floats lie between -1 and 1. Integers are small, and signed ones may be negative.
Tensor random_tensor(const TensorType& type, uint64_t seed);
std::vector<Tensor> random_inputs(const Graph& graph, uint64_t seed);

/// `tolerance` is relative to the largest finite magnitude in `expected`. NaN matches NaN, and
/// infinities must be equal.
::testing::AssertionResult close(const Tensor& actual, const Tensor& expected, double tolerance);

}  // namespace edgewise::testing
