#include "evaluate/trace.h"

#include <random>

#include "backends/cpu/backend.h"
#include "compiler/model_file.h"
#include "exec/executor.h"
#include "plan/planner.h"

namespace edgewise::evaluation {
namespace {

/// Of each tensor, over all samples.
constexpr int64_t kTracedValues = 16'384;

/// Indices and masks have no SQNR, and what only moves or converts data is no layer.
bool is_worth_tracing(const Graph& graph, const Node& node) {
  const TensorType& type = graph.type(node.outputs[0]);
  const bool holds_amounts = is_float(type.dtype) || type.dtype == DType::kUint8;
  return holds_amounts && type.count() > 1 && !node.op.is(Op::kView, Op::kCast, Op::kDequantize);
}

/// Makes the traced values the only outputs of `graph`, in the order of the trace's tensors.
Trace expose_nodes(Graph& graph) {
  Trace trace;
  graph.outputs.clear();
  std::vector<std::vector<size_t>> nearest(graph.values.size());
  for (const Node& node : graph.nodes) {
    trace.is_quantized |= node.op.is(Op::kQuantize, Op::kDequantize) || node.op.has(kQuantized);
    std::vector<size_t> before;
    for (const ValueId input : node.inputs) {
      before.insert(before.end(), nearest[input].begin(), nearest[input].end());
    }
    std::ranges::sort(before);
    before.erase(std::ranges::unique(before).begin(), before.end());
    if (is_worth_tracing(graph, node)) {
      const size_t index = trace.tensors.size();
      graph.outputs.push_back({fmt::format("traced {}", index), node.outputs[0]});
      trace.tensors.push_back(
          {node.sources.empty() ? std::vector{std::string(node.name())} : node.sources,
           std::string(node.op.name()), typical(graph.shape(node.outputs[0])),
           std::exchange(before, {index})});
    }
    for (const ValueId output : node.outputs) nearest[output] = before;
  }
  return trace;
}

void keep_values(TracedTensor& traced, const TensorRef& result, int64_t wanted, uint64_t seed) {
  const int64_t count = result.count();
  std::mt19937_64 random(seed);
  for (int64_t i = 0; i < std::min(count, wanted); ++i) {
    traced.positions.push_back(count <= wanted ? i : static_cast<int64_t>(random() % count));
    traced.values.push_back(static_cast<float>(result.get(traced.positions.back())));
  }
}

}  // namespace

Trace trace_model(const EvaluatedModel& model, std::span<const Feeds> samples) {
  const SessionOptions& options = model.options;
  Shapes shapes;
  for (const auto& [name, tensor] : samples[0]) shapes[name] = tensor.shape;
  const ModelFile file(model.path, {.as_written = options.as_written});
  ImportedStage stage = file.first_stage(shapes);
  Graph& graph = stage.graph;
  Trace trace = expose_nodes(graph);
  trace.is_partial = stage.remainder != nullptr;
  if (trace.tensors.empty()) return trace;

  const cpu::CpuBackend backend(cpu::find_isa(options.cpu),
                                options.precision.value_or(file.settings().precision));
  ThreadPool pool(1);
  Executor executor(with_packed_weights(make_plan(without_dead_code(graph), backend)), backend,
                    pool);
  std::vector<Tensor> results;
  std::vector<void*> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Port& output : graph.outputs) {
    outputs.push_back(results.emplace_back(graph.type(output.value)).data<void>());
  }
  for (size_t sample = 0; sample < samples.size(); ++sample) {
    std::vector<const void*> inputs;
    for (const Port& input : graph.inputs) {
      const auto fed = samples[sample].find(input.name);
      require<InputError>(fed != samples[sample].end(), "input '{}' is missing", input.name);
      inputs.push_back(fed->second.data.get());
    }
    executor.run(inputs, outputs, {}, options.seed);
    for (size_t i = 0; i < results.size(); ++i) {
      keep_values(trace.tensors[i], results[i].ref(), kTracedValues / std::ssize(samples), sample);
    }
  }
  return trace;
}

}  // namespace edgewise::evaluation
