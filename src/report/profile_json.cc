#include "report/breakdown.h"
#include "report/json.h"
#include "report/profile_report.h"

namespace edgewise {
namespace {

using report::Json;
using report::json_of;

Json step_json(size_t index, const StepSummary& step, const StepTimes& time) {
  return {{"index", index},
          {"kernel", step.kernel},
          {"op", step.op},
          {"line", name_of(kind_of(step))},
          {"runtime", step.runtime},
          {"precision", step.precision},
          {"nodes", step.nodes},
          {"shape", step.shape},
          {"layout", step.layout},
          {"tiles", step.tiles},
          {"ms", json_of(time.ms)},
          {"share", time.share},
          {"macs", step.macs},
          {"bytes", step.bytes},
          {"memory_bytes", time.roof.memory_bytes},
          {"floor_ms", time.roof.floor_ms},
          {"bound", time.roof.bound},
          {"of_roof", time.of_roof},
          {"modelled_ms", time.modelled_ms}};
}

Json plan_json(const Profile& profile, const PlanProfile& runs) {
  const PlanSummary& plan = runs.plan;
  const Breakdown times = break_down(profile, runs);
  Json inputs = Json::array(), lines = inputs, steps = inputs, buffers = inputs;
  for (const TensorInfo& input : plan.inputs) {
    inputs.push_back(
        {{"name", input.name}, {"dtype", name_of(input.dtype)}, {"shape", input.shape}});
  }
  for (size_t i = 0; i < times.kinds.size(); ++i) {
    lines.push_back({{"name", kTimeKindNames[i]},
                     {"steps", times.kinds[i].steps},
                     {"ms", json_of(times.kinds[i].ms)},
                     {"share", times.kinds[i].share}});
  }
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    steps.push_back(step_json(i, plan.steps[i], times.steps[i]));
  }
  for (const ArenaBuffer& buffer : plan.buffers) {
    buffers.push_back({{"offset", buffer.offset},
                       {"bytes", buffer.bytes},
                       {"first_step", buffer.first_step},
                       {"last_step", buffer.last_step}});
  }
  return {{"inputs", inputs},
          {"cpu", plan.cpu},
          {"runs", runs.runs},
          {"total_ms", json_of(times.total_ms)},
          {"lines", lines},
          {"cost_model",
           {{"modelled_ms", times.cost_model.modelled_ms},
            {"measured_ms", times.cost_model.measured_ms},
            {"step_error", times.cost_model.step_error}}},
          {"steps", steps},
          {"macs", plan.macs},
          {"weight_bytes", plan.weight_bytes},
          {"arena_bytes", plan.arena_bytes},
          {"peak_live_bytes", plan.peak_live_bytes},
          {"buffers", buffers}};
}

}  // namespace

std::string report_json(const Profile& profile) {
  Json load = Json::array(), plans = load;
  for (const LoadPhase& phase : profile.load) {
    load.push_back({{"name", phase.name}, {"ms", phase.ms}});
  }
  for (const PlanProfile& runs : profile.plans) plans.push_back(plan_json(profile, runs));
  const Machine& machine = profile.machine;
  return report::dump({{"model", profile.model},
                       {"threads", profile.threads},
                       {"machine",
                        {{"name", machine.name},
                         {"gmacs_per_second", machine.gmacs_per_second},
                         {"cache_gb_per_second", machine.cache_gb_per_second},
                         {"memory_gb_per_second", machine.memory_gb_per_second}}},
                       {"load", load},
                       {"load_ms", load_ms(profile)},
                       {"plans", plans}},
                      2);
}

}  // namespace edgewise
