// The fields of a profile's file, for reading and writing alike.
#pragma once

#include "edgewise/profile.h"
#include "formats/timings/json.h"

namespace edgewise {

inline constexpr JsonFormat kProfileFormat{"edgewise-profile", 1};

inline void to_json(Json& json, DType dtype) { json = name_of(dtype); }

EDGEWISE_JSON_FIELDS(TensorInfo, name, dtype, shape)
EDGEWISE_JSON_FIELDS(ArenaBuffer, offset, bytes, first_step, last_step)
EDGEWISE_JSON_FIELDS(RunnerUpSummary, kernel, layout, estimated_ms, conversion_ms, measured)
EDGEWISE_JSON_FIELDS(StepSummary, kernel, op, runtime, precision, nodes, copy, shape, layout, tiles,
                     joins_previous, macs, bytes, key, estimated_ms, modelled_ms, measured,
                     runners_up)
EDGEWISE_JSON_FIELDS(PlanSummary, fingerprint, cpu, kernel_set, arena_bytes, peak_live_bytes,
                     scratch_bytes, weight_bytes, macs, inputs, outputs, steps, buffers,
                     device_bytes, fallbacks)
EDGEWISE_JSON_FIELDS(PlanProfile, plan, runs, total_ms, step_ms, input_checksum, output_samples,
                     sizes)
EDGEWISE_JSON_FIELDS(LoadPhase, name, ms)
EDGEWISE_JSON_FIELDS(Machine, name, gmacs_per_second, cache_gb_per_second, memory_gb_per_second)
EDGEWISE_JSON_FIELDS(Profile, model, threads, machine, load, plans)

}  // namespace edgewise
