// What compile() and sessions both do to make a plan.
#pragma once

#include "plan/runtime.h"
#include "session/planner.h"

namespace edgewise {

/// For "gpu" or "dsp". `device` may be null.
std::unique_ptr<Runtime> make_runtime(std::string_view name, std::string_view family,
                                      const Device* device);

/// The plan that `make` gives for `graph`, or else for the graph in bands that are small enough to
/// meet `limit`. Throws, with the size needed, if none does.
Plan plan_within(const MemoryLimit& limit, const Graph& graph, const cpu::Isa& isa,
                 const std::function<Plan(const Graph&)>& make);

}  // namespace edgewise
