#pragma once

#include "edgewise/compile.h"
#include "plan/runtime.h"
#include "program/device.h"

namespace edgewise {

/// Tunes a plan as `options` say, with the timings of its cache file, and adds new ones to that. A
/// cache that cannot be read or written costs a notice, and never the compile.
Plan tune_with_cache(const Graph& graph, uint64_t fingerprint, const Backend& backend,
                     const PlanOptions& plan_options, const CompileOptions& options);

/// The same for runtimes that tune as they lower. `make` gives the plan for a Tuning, or for none.
/// `cpu` is null unless the whole plan can run here; then the tuned one must beat the untuned one.
Plan tune_devices_with_cache(uint64_t fingerprint, std::span<const Device* const> devices,
                             const Backend* cpu, const CompileOptions& options,
                             const std::function<Plan(Tuning*)>& make);

}  // namespace edgewise
