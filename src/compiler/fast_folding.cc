#include "compiler/planning.h"

#include "backends/cpu/backend.h"
#include "exec/executor.h"
#include "legalize/kernels.h"

namespace edgewise {
namespace {

/// Kernels read a plain input where it lies. Weights, and whatever is broadcast or transposed, are
/// better left constant, for the planner to arrange. Something must be an input, lest the node be
/// folded again.
bool is_fed(const Op& op, const Tensor& operand, size_t index) {
  return index == 0 || (op.has(kElementwise) && operand.layout().is_identity());
}

}  // namespace

std::vector<Tensor> fold_on_kernels(const Op& op, std::span<const Tensor> inputs) {
  Graph graph;
  std::vector<ValueId> operands;
  std::vector<Tensor> fed;
  for (const Tensor& input : inputs) {
    const size_t index = operands.size();
    if (is_fed(op, input, index)) {
      operands.push_back(graph.add_input(std::to_string(index), input.type()));
      fed.push_back(input.dense());
    } else {
      operands.push_back(graph.add_constant(input));
    }
  }
  std::vector<Tensor> results;
  for (const ValueId y : Builder(graph).add_many(op, operands)) {
    graph.outputs.push_back({std::to_string(y), y});
    results.emplace_back(graph.type(y));
  }

  const cpu::CpuBackend backend(cpu::find_isa(""));
  ThreadPool pool(1);
  Executor executor(with_packed_weights(make_plan(legalize_for_kernels(std::move(graph)), backend,
                                                  {.prefer_size = true})),
                    backend, pool);
  std::vector<const void*> from(fed.size());
  std::vector<void*> to(results.size());
  std::ranges::transform(fed, from.begin(), &Tensor::data<const void>);
  std::ranges::transform(results, to.begin(), &Tensor::data<void>);
  executor.run(from, to);
  return results;
}

}  // namespace edgewise
