#include "quantize/runner.h"

#include <mutex>

#include "graph/builder.h"
#include "ops/op.h"
#include "plan/planner.h"

namespace edgewise::quant {

void Workbench::in_parallel(size_t count, const std::function<void(size_t)>& body) const {
  std::atomic<size_t> next = 0;
  std::once_flag first;
  std::exception_ptr failure;
  pool.run([&](int /*thread*/) {
    try {
      for (size_t i = next++; i < count; i = next++) body(i);
    } catch (...) {
      std::call_once(first, [&] { failure = std::current_exception(); });
    }
  });
  if (failure) std::rethrow_exception(failure);
}

void Workbench::for_samples(std::string_view stage, std::span<const int64_t> chosen,
                            const std::function<void(std::span<const Tensor>)>& body) const {
  for (size_t i = 0; i < chosen.size(); ++i) {
    in_context(samples.label(chosen[i]), [&] { body(samples.read(chosen[i])); });
    progress(stage, static_cast<double>(i + 1) / static_cast<double>(chosen.size()));
  }
}

size_t add_probe(Graph& graph, ValueId value, Channels channels) {
  std::string name = fmt::format("probe {} {} {}", value, channels.count, channels.stride);
  const auto known = std::ranges::find(graph.outputs, name, &Port::name);
  if (known != graph.outputs.end()) return known - graph.outputs.begin();

  const int64_t rows = graph.type(value).count() / channels.count;
  const Shape planes = {rows / channels.stride, channels.count, channels.stride};
  const ValueId matrix =
      Builder(graph).view(value, {rows, channels.count}, Layout::transpose(planes, {0, 2, 1}));
  graph.outputs.push_back({std::move(name), matrix});
  return graph.outputs.size() - 1;
}

Runner::Runner(const Graph& graph, const Workbench& bench)
    : executor_(with_packed_weights(
                    make_plan(without_dead_code(graph), bench.backend, {.prefer_size = true})),
                bench.backend, bench.pool) {
  for (const TensorInfo& output : executor_.program().outputs) {
    outputs_.emplace_back(type_of(output));
  }
}

std::span<const Tensor> Runner::run(std::span<const Tensor> inputs) {
  std::vector<const void*> from(inputs.size());
  std::vector<void*> to(outputs_.size());
  std::ranges::transform(inputs, from.begin(), &Tensor::data<const void>);
  std::ranges::transform(outputs_, to.begin(), &Tensor::data<void>);
  executor_.run(from, to);
  return outputs_;
}

int64_t count_macs(const Graph& graph, const Node& node) {
  return node.op.macs(graph.types(node.inputs));
}

int64_t count_macs(const Graph& graph) {
  int64_t macs = 0;
  for (const Node& node : graph.nodes) macs += count_macs(graph, node);
  return macs;
}

}  // namespace edgewise::quant
