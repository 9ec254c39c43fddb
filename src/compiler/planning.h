// What making a plan takes beyond the planner: limits, tuning caches and notices.
#pragma once

#include "compiler/target_machine.h"
#include "plan/runtime.h"

namespace edgewise {

/// The least set in the lineage of `isa` that has all that `graph` can use of it. Then more
/// processors run the plan.
const cpu::Isa& least_isa(const Graph& graph, const cpu::Isa& isa,
                          CpuPrecision precision = CpuPrecision::kFloat32);

/// The plan that `make` gives for `graph`, or else for the graph in bands that are small enough to
/// meet the platform's memory limit. Throws, with the size needed, if none does. An open graph is
/// not held to the limit until it runs.
Plan plan_within_limit(const Graph& graph, const Platform& platform,
                       const std::function<Plan(const Graph&)>& make);

/// Tunes a plan on `machine` for up to `seconds`, with the timings of the cache file of `options`,
/// and adds new ones to that. A cache that cannot be read or written costs a notice, and never the
/// compile.
Plan tune_with_cache(const std::function<Plan(const PlanOptions&)>& make,
                     const PlanOptions& plan_options, const TargetMachine& machine,
                     const Platform& platform, uint64_t fingerprint, double seconds,
                     const CompileOptions& options);

/// Computes one primitive as a model of its own, on this processor's kernels. See ConstantFolder.
std::vector<Tensor> fold_on_kernels(const Op& op, std::span<const Tensor> inputs);

/// Says so if layers of a quantized model have to be computed in float, or if steps that have no
/// fast kernel are expected to take most of a noticeable time.
void tell_of_slow_parts(const Graph& graph, const Program& program, bool as_written,
                        const NoticeHandler& handler);

}  // namespace edgewise
