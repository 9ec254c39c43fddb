#include "report/breakdown.h"

#include <algorithm>
#include <cmath>

namespace edgewise {
namespace {

/// A generous last-level cache. What fits is taken to be there, so that a floor stays a floor.
constexpr double kCacheBytes = 32 << 20;

double fraction(double part, double whole) { return whole > 0 ? part / whole : 0; }

double bytes_of(const std::vector<TensorInfo>& tensors) {
  double total = 0;
  for (const TensorInfo& tensor : tensors) {
    auto bytes = static_cast<double>(size_of(tensor.dtype));
    for (const int64_t size : tensor.shape) bytes *= size;
    total += bytes;
  }
  return total;
}

/// If all that a run touches overflows the cache, only the arena's live buffers can still be in
/// it: weights were last read a whole run ago. Tiles are sized to stay there.
int64_t memory_bytes(const PlanSummary& plan, int64_t index) {
  const StepSummary& step = plan.steps[index];
  const double footprint =
      bytes_of(plan.inputs) + bytes_of(plan.outputs) + plan.arena_bytes + plan.weight_bytes;
  if (footprint <= kCacheBytes || step.tiles > 1) return 0;
  double live = 0;
  for (const ArenaBuffer& buffer : plan.buffers) {
    if (buffer.first_step <= index && index <= buffer.last_step) live += buffer.bytes;
  }
  return step.bytes - std::min(step.bytes, static_cast<int64_t>(std::min(live, kCacheBytes)));
}

}  // namespace

TimeKind kind_of(const StepSummary& step) {
  if (step.op == "Quantize" || step.op == "Dequantize") return TimeKind::kQuantize;
  return step.copy ? TimeKind::kCopy : TimeKind::kCompute;
}

Roof roof_of(const Profile& profile, const PlanSummary& plan, size_t step) {
  const Machine& core = profile.machine;
  const auto ms = [&](int64_t amount, double billions_a_second) {
    return amount / (billions_a_second * 1e6 * profile.threads);
  };
  const int64_t uncached = memory_bytes(plan, step);
  const double compute = ms(plan.steps[step].macs, core.gmacs_per_second);
  const double cache = ms(plan.steps[step].bytes - uncached, core.cache_gb_per_second);
  const double memory = ms(uncached, core.memory_gb_per_second);
  if (compute > cache + memory) return {compute, "compute", uncached};
  return {cache + memory, memory > cache ? "memory" : "cache", uncached};
}

Breakdown break_down(const Profile& profile, const PlanProfile& runs) {
  Breakdown result{.total_ms = summarize(runs.total_ms)};
  std::array<std::vector<double>, kTimeKindNames.size()> by_kind;
  by_kind.fill(std::vector<double>(runs.total_ms.size()));
  std::vector<double>& overhead = by_kind[static_cast<size_t>(TimeKind::kOverhead)] = runs.total_ms;

  double error_ms = 0;
  for (size_t i = 0; i < runs.step_ms.size(); ++i) {
    const StepSummary& step = runs.plan.steps[i];
    const Summary ms = summarize(runs.step_ms[i]);
    const Roof roof = roof_of(profile, runs.plan, i);
    const double modelled_ms = step.modelled_ms / profile.threads;
    result.steps.push_back({ms, fraction(ms.mean, result.total_ms.mean), roof,
                            fraction(roof.floor_ms, ms.p50), modelled_ms});
    result.cost_model.modelled_ms += modelled_ms;
    result.cost_model.measured_ms += ms.p50;
    error_ms += std::abs(modelled_ms - ms.p50);

    const auto kind = static_cast<size_t>(kind_of(step));
    ++result.kinds[kind].steps;
    for (size_t run = 0; run < overhead.size(); ++run) {
      by_kind[kind][run] += runs.step_ms[i][run];
      overhead[run] -= runs.step_ms[i][run];
    }
  }
  result.cost_model.step_error = fraction(error_ms, result.cost_model.measured_ms);
  for (size_t kind = 0; kind < by_kind.size(); ++kind) {
    result.kinds[kind].ms = summarize(by_kind[kind]);
    result.kinds[kind].share = fraction(result.kinds[kind].ms.mean, result.total_ms.mean);
  }
  return result;
}

double load_ms(const Profile& profile) {
  double ms = 0;
  for (const LoadPhase& phase : profile.load) ms += phase.ms;
  return ms;
}

}  // namespace edgewise
