#include "backends/gpus/runner.h"

#include <cstdlib>

#include "graph/builder.h"
#include "support/interpret.h"
#include "support/programs.h"
#include "support/random_graph.h"

namespace edgewise::testing {

bool sweeps_gpu() { return std::getenv("EDGEWISE_GPU_SWEEP") != nullptr; }

Runner::Runner(const Program& program, const Device& device)
    : executor_(program, portable_backend(), pool_, std::array{&device}),
      from_(program.inputs.size()) {
  to_.reserve(program.outputs.size());
  for (const TensorInfo& info : program.outputs) {
    to_.push_back(outputs_.emplace_back(type_of(info)).ref().data);
  }
}

const std::vector<Tensor>& Runner::run(std::span<const Tensor> inputs,
                                       std::span<double> milliseconds) {
  std::ranges::transform(inputs, from_.begin(), &Tensor::storage);
  executor_.run(from_, to_, milliseconds);
  return outputs_;
}

::testing::AssertionResult computes(Runner& runner, const Graph& graph, double tolerance) {
  const std::vector<Tensor> inputs = random_inputs(graph, 1);
  return all_close(runner.run(inputs), interpret(graph, inputs), tolerance)
         << '\n'
         << listing(runner.executor().program());
}

::testing::AssertionResult computes(const Program& program, const Device& device,
                                    const Graph& graph) {
  Runner runner(program, device);
  return computes(runner, graph);
}

Graph scaling_chain(double factor, int depth, int64_t rows) {
  Graph graph;
  Builder b(graph);
  ValueId x = graph.add_input("x", {DType::kFloat32, {rows, 37}});
  for (int i = 0; i < depth; ++i) x = b.with_scalar(Op::kMul, x, factor);
  graph.outputs = {{"y", x}};
  return graph;
}

}  // namespace edgewise::testing
