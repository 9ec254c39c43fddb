// Runs programs on a GPU of any kind.
#pragma once

#include <gtest/gtest.h>

#include "exec/executor.h"
#include "graph/graph.h"

namespace edgewise::testing {

/// Whether EDGEWISE_GPU_SWEEP asks for every kernel, which takes minutes.
bool sweeps_gpu();

/// A program on a device, with memory for its outputs.
class Runner {
 public:
  Runner(const Program& program, const Device& device);

  const std::vector<Tensor>& run(std::span<const Tensor> inputs,
                                 std::span<double> milliseconds = {});
  const std::vector<Tensor>& outputs() const { return outputs_; }
  const Executor& executor() const { return executor_; }

 private:
  ThreadPool pool_{1};
  Executor executor_;
  std::vector<Tensor> outputs_;
  std::vector<const void*> from_;
  std::vector<void*> to_;
};

/// Whether `runner` computes what the reference does for `graph`.
::testing::AssertionResult computes(Runner& runner, const Graph& graph, double tolerance = 1e-4);
::testing::AssertionResult computes(const Program& program, const Device& device,
                                    const Graph& graph);

/// `depth` times y = x * factor, on float32[rows, 37]. It needs one cheap kernel.
Graph scaling_chain(double factor, int depth = 1, int64_t rows = 1);

}  // namespace edgewise::testing
