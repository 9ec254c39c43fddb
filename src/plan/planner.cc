#include "plan/planner.h"

#include "ops/custom.h"
#include "plan/open_backend.h"
#include "plan/precision.h"
#include "plan/runtime.h"
#include "plan/tiling.h"

namespace edgewise {
namespace {

KernelRuntime cpu_runtime(const Backend& backend) {
  const Target target = backend.target();
  return {{std::string(kCpu), target.cpu, target.kernel_set}, backend};
}

Plan finish(const Graph& graph, Target target, Lowered lowered) {
  Plan plan{{std::move(target), describe(graph, graph.inputs), describe(graph, graph.outputs)},
            std::move(lowered.recipes)};
  Program& program = plan.program;
  program.symbols = graph.symbols;
  assign_memory(std::move(lowered.steps), program);
  if (graph.symbols == nullptr) return plan;
  for (Step& step : program.steps) step = with_sizes(std::move(step), &Size::simplified);
  for (const std::vector<Port>* ports : {&graph.inputs, &graph.outputs}) {
    for (const Port& port : *ports) program.port_shapes.push_back(graph.shape(port.value));
  }
  return plan;
}

}  // namespace

Plan make_plan(const Graph& graph, const Backend& backend, const PlanOptions& options) {
  std::optional<Graph> marked = with_direct_convolutions(graph, options.outputs_are_read);
  if (backend.may_use_halves()) marked = with_half_hazards(std::move(marked).value_or(graph));
  return finish(graph, backend.target(),
                cpu_runtime(backend).lower(marked ? *marked : graph, options));
}

Plan make_plan(const Graph& graph, std::span<const Runtime* const> runtimes, const Backend& cpu,
               bool cpu_takes_rest, const PlanOptions& options) {
  if (runtimes.empty()) return make_plan(graph, cpu, options);
  Target target = cpu.target();
  for (const Runtime* runtime : runtimes) target.runtimes.push_back(runtime->target());
  const KernelRuntime host = cpu_runtime(cpu);
  std::vector<const Runtime*> all(runtimes.begin(), runtimes.end());
  all.push_back(&host);

  const Graph for_cpu = with_direct_convolutions(graph, options.outputs_are_read).value_or(graph);
  Graph marked = with_half_hazards(for_cpu);
  Partition parts = partition(marked, all, cpu_takes_rest);
  for (const Segment& segment : parts.segments) {
    if (segment.runtime != &host || cpu.may_use_halves()) continue;
    // The CPU's steps keep the keys under which their times are filed.
    for (const NodeId id : segment.nodes) marked.nodes[id] = for_cpu.nodes[id];
  }
  Lowered linked = link(marked, parts.segments, host, options);
  choose_precisions(linked.steps);
  Plan plan = finish(graph, std::move(target), std::move(linked));
  plan.program.fallbacks = std::move(parts.fallbacks);
  return plan;
}

std::vector<TensorInfo> describe(const Graph& graph, const std::vector<Port>& ports) {
  std::vector<TensorInfo> infos;
  infos.reserve(ports.size());
  for (const Port& port : ports) {
    const TensorType& type = graph.type(port.value);
    const auto shown = [](Size size) { return size.is_open() ? kDynamic : size.typical(); };
    infos.push_back({port.name, type.dtype, to_ints(with_sizes(type.shape, shown))});
  }
  return infos;
}

Verdict KernelRuntime::judge(const Graph& graph, const Node& node) const {
  // A Concat is copies of its parts, or less.
  const Node judged = node.op == Op::kConcat ? Node{Op::kCopy, node.outputs, node.outputs} : node;
  std::optional<OpenBackend> open;
  const Backend& backend = graph.symbols ? open.emplace(backend_, *graph.symbols) : backend_;
  if (const std::optional<double> time = least_time(graph, judged, backend)) return {time};
  const auto* custom = node.op.as<ops::Custom>();
  return {.reason = fmt::format(
              "it has no kernel for this {} on {}",
              custom != nullptr ? std::string_view(custom->name) : node.op.name(),
              name_of(graph.type((node.inputs.empty() ? node.outputs : node.inputs)[0]).dtype))};
}

Lowered KernelRuntime::lower(const Graph& segment, const PlanOptions& options) const {
  std::optional<OpenBackend> open;
  const Backend& backend = segment.symbols ? open.emplace(backend_, *segment.symbols) : backend_;
  const std::optional<Graph> chained =
      options.as_written ? std::nullopt : with_chains(segment, backend);
  Units units = find_units(chained ? *chained : segment, backend, options);
  if (options.reprice) options.reprice(units.list);
  const Access access(units, backend);
  Lowered lowered = edgewise::lower(units, access, choose(units, access));
  if (!options.as_written && !handover_.own_memory && !open) tile_batches(lowered.steps, backend_);
  return lowered;
}

}  // namespace edgewise
