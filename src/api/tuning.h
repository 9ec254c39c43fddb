#pragma once

#include "edgewise/compile.h"
#include "plan/planner.h"

namespace edgewise {

/// Tunes a plan as `options` say, with the timings of its cache file, and adds new ones to that. A
/// cache that cannot be read or written costs a notice, and never the compile.
Plan tune_with_cache(const Graph& graph, uint64_t fingerprint, const Backend& backend,
                     const PlanOptions& plan_options, const CompileOptions& options);

}  // namespace edgewise
