#include "plan/planner.h"

#include "plan/lower.h"
#include "plan/tiles.h"

namespace edgewise {

Plan make_plan(const Graph& graph, const Backend& backend, const PlanOptions& options) {
  Units units = find_units(graph, backend,
                           {.copy_views = options.as_written, .transforms = !options.prefer_size});
  if (options.reprice) options.reprice(units.list);
  const Access access(units, backend);
  Lowered lowered = lower(units, access, choose(units, access));
  if (!options.as_written) tile_batches(lowered.steps, backend);
  Plan plan{{backend.target(), describe(graph, graph.inputs), describe(graph, graph.outputs)},
            std::move(lowered.recipes)};
  assign_memory(std::move(lowered.steps), plan.program);
  return plan;
}

std::vector<TensorInfo> describe(const Graph& graph, const std::vector<Port>& ports) {
  std::vector<TensorInfo> infos;
  infos.reserve(ports.size());
  for (const Port& port : ports) {
    const TensorType& type = graph.type(port.value);
    infos.push_back({port.name, type.dtype, to_ints(type.shape)});
  }
  return infos;
}

}  // namespace edgewise
