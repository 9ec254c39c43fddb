// A model of fixed sizes is quantized as its canonical graph, and that is written as ONNX.
#include "exec/executor.h"
#include "export/onnx/export.h"
#include "legalize/kernels.h"
#include "legalize/rules.h"
#include "plan/planner.h"
#include "quantize/subject.h"

namespace edgewise::quant {
namespace {

/// Adds an output for `probe`, unless there is one already, and returns its index.
size_t add_probe(Graph& graph, const Placement& placement, const Probe& probe) {
  const ValueId value = probe.kind == Probe::Kind::kPoint ? placement.points[probe.index].value
                        : probe.kind == Probe::Kind::kLayerInput
                            ? placement.layers[probe.index].node.inputs[weighted::kInput]
                            : placement.layers[probe.index].node.outputs[0];
  const Shape& shape = graph.shape(value);
  const auto [count, stride] = probe.channels.value_or(Channels::of(shape));
  const int64_t rows = element_count(shape) / count;
  const bool is_image = Channels{count, stride} == Channels::of(shape) && shape.size() > 2;
  std::string name = fmt::format("probe {} {} {}", value, count, stride);
  const auto known = std::ranges::find(graph.outputs, name, &Port::name);
  if (known != graph.outputs.end()) return known - graph.outputs.begin();

  const ValueId shown = Builder(graph).view(
      value, is_image ? permuted(shape, channels_last_order(shape.size())) : Shape{rows, count},
      Layout::transpose({rows / stride, count, stride}, {0, 2, 1}));
  graph.outputs.push_back({std::move(name), shown});
  return graph.outputs.size() - 1;
}

/// Some layers are quantized whole, though the CPU has fast kernels only for their parts.
Graph with_fast_layers(const Graph& graph) {
  using namespace rules;
  const Pass passes[] = {
      Pass::of("flatten_volumes", {conv_by_planes, pool_by_planes}),
      Pass::of("expand", {pad_to_concat, linear_to_matmul, transposed_to_conv, unfold_conv})};
  return run_passes(graph, passes);
}

class GraphRunner final : public Runner {
 public:
  /// `shown` has the output for each result, and is empty if they are the outputs.
  GraphRunner(const Graph& graph, std::span<const size_t> shown, const PlanOptions& options,
              Machine machine)
      : executor_(with_packed_weights(make_plan(graph, machine.backend, options)), machine.backend,
                  machine.pool) {
    Results outputs;
    for (const Port& output : graph.outputs) {
      outputs.push_back({Tensor(graph.type(output.value))});
      buffers_.push_back(outputs.back()[0].data<void>());
    }
    for (const size_t output : shown) results_.push_back(outputs[output]);
    if (shown.empty()) results_ = std::move(outputs);
  }

  const Results& run(std::span<const Tensor> inputs) override {
    std::vector<const void*> data(inputs.size());
    std::ranges::transform(inputs, data.begin(), &Tensor::data<const void>);
    executor_.run(data, buffers_);
    return results_;
  }

 private:
  Executor executor_;
  Results results_;
  std::vector<void*> buffers_;  ///< Equal probes share one.
};

class GraphSubject final : public Subject {
 public:
  GraphSubject(Graph graph, Machine machine, std::function<Graph(const onnx::Model&)> read_back)
      : graph_(std::move(graph)), machine_(machine), read_back_(std::move(read_back)) {}

  const Graph& graph() const override { return graph_; }
  const Limits& limits() const override { return limits_; }
  std::vector<Port> outputs() const override { return graph_.outputs; }

  std::unique_ptr<Subject> edited(const Edits& edits) const override {
    return graph_subject(without_dead_code(edits.apply()), machine_, read_back_);
  }

  std::unique_ptr<Runner> runner(const Edits& edits, Fidelity fidelity,
                                 std::span<const Probe> probes) const override {
    Graph graph = fidelity == Fidelity::kFile ? read_back_(to_onnx(edits)) : edits.apply();
    if (!probes.empty()) graph.outputs.clear();
    std::vector<size_t> shown(probes.size());
    for (size_t i = 0; i < probes.size(); ++i)
      shown[i] = add_probe(graph, edits.placement, probes[i]);
    graph = without_dead_code(graph);
    if (fidelity == Fidelity::kKernels) graph = legalize_for_kernels(std::move(graph));
    if (fidelity == Fidelity::kValues) graph = with_fast_layers(graph);
    const PlanOptions options{.prefer_size = fidelity == Fidelity::kValues || !probes.empty()};
    return std::make_unique<GraphRunner>(graph, shown, options, machine_);
  }

  onnx::Model to_onnx(const Edits& edits) const override {
    return onnx::to_model(without_dead_code(edits.apply()), {});
  }

 private:
  Graph graph_;
  Limits limits_;
  Machine machine_;
  std::function<Graph(const onnx::Model&)> read_back_;
};

}  // namespace

std::unique_ptr<Subject> graph_subject(Graph graph, Machine machine,
                                       std::function<Graph(const onnx::Model&)> read_back) {
  return std::make_unique<GraphSubject>(std::move(graph), machine, std::move(read_back));
}

}  // namespace edgewise::quant
