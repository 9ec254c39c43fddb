#include "quantize/runner.h"

#include "base/interrupt.h"
#include "graph/builder.h"
#include "plan/planner.h"

namespace edgewise::quant {
namespace {

/// Adds an output for `probe`, unless there is one already, and returns its index.
size_t add_probe(Graph& graph, const Probe& probe) {
  const auto [count, stride] = probe.channels.value_or(Channels::of(graph.shape(probe.value)));
  std::string name = fmt::format("probe {} {} {}", probe.value, count, stride);
  const auto known = std::ranges::find(graph.outputs, name, &Port::name);
  if (known != graph.outputs.end()) return known - graph.outputs.begin();

  const int64_t rows = graph.type(probe.value).count() / count;
  const Layout channels_last = Layout::transpose({rows / stride, count, stride}, {0, 2, 1});
  const ValueId matrix = Builder(graph).view(probe.value, {rows, count}, channels_last);
  graph.outputs.push_back({std::move(name), matrix});
  return graph.outputs.size() - 1;
}

}  // namespace

void in_parallel(ThreadPool& pool, size_t count, const std::function<void(size_t)>& body) {
  std::atomic<size_t> next = 0;
  std::once_flag first;
  std::exception_ptr failure;
  pool.run([&](int /*thread*/) {
    try {
      for (size_t i = next++; i < count; i = next++) {
        stop_if_interrupted();
        body(i);
      }
    } catch (...) {
      std::call_once(first, [&] { failure = std::current_exception(); });
    }
  });
  if (failure) std::rethrow_exception(failure);
}

void Context::for_samples(std::string_view stage, std::span<const int64_t> chosen,
                          const std::function<void(std::span<const Tensor>)>& body) const {
  for (size_t i = 0; i < chosen.size(); ++i) {
    in_context<InputError>(data.samples.label(chosen[i]),
                           [&] { body(data.samples.read(chosen[i])); });
    progress(stage, i + 1, chosen.size());
  }
}

Runner::Runner(Graph graph, const Context& context, std::span<const Probe> probes,
               Graph (*legalize)(Graph)) {
  if (!probes.empty()) graph.outputs.clear();
  std::vector<size_t> shown(probes.size());
  for (size_t i = 0; i < probes.size(); ++i) shown[i] = add_probe(graph, probes[i]);
  if (legalize != nullptr) graph = legalize(std::move(graph));
  executor_.emplace(with_packed_weights(make_plan(without_dead_code(graph), context.backend,
                                                  {.prefer_size = true})),
                    context.backend, context.pool);

  std::vector<Tensor> outputs;
  for (const Port& output : graph.outputs) {
    outputs_.push_back(outputs.emplace_back(graph.type(output.value)).data<void>());
  }
  for (const size_t output : shown) results_.push_back(outputs[output]);
  if (probes.empty()) results_ = std::move(outputs);
}

std::span<const Tensor> Runner::run(std::span<const Tensor> inputs) {
  std::vector<const void*> data(inputs.size());
  std::ranges::transform(inputs, data.begin(), &Tensor::data<const void>);
  executor_->run(data, outputs_);
  return results_;
}

}  // namespace edgewise::quant
