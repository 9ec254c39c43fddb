#include "report/breakdown.h"

#include <algorithm>
#include <cmath>

namespace edgewise {
namespace {

/// A generous last-level cache. What fits is taken to be there, so that a floor stays a floor.
constexpr double kCacheBytes = 32 << 20;

double fraction(double part, double whole) { return whole > 0 ? part / whole : 0; }

/// The time that goes with the plan's amounts of work.
double usual_ms(const PlanProfile& runs, const Summary& ms) {
  return runs.sizes > 1 ? ms.mean : ms.p50;
}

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

StepTimes step_times(const Profile& profile, const PlanProfile& runs, size_t index, double run_ms) {
  const StepSummary& step = runs.plan.steps[index];
  const Summary ms = summarize(runs.step_ms[index]);
  const auto ms_for = [&](int64_t amount, double billions_a_second) {
    return amount / (billions_a_second * 1e6 * profile.threads);
  };
  const int64_t uncached = memory_bytes(runs.plan, index);
  const double compute = ms_for(step.macs, profile.machine.gmacs_per_second);
  const double cache = ms_for(step.bytes - uncached, profile.machine.cache_gb_per_second);
  const double memory = ms_for(uncached, profile.machine.memory_gb_per_second);
  const double floor = std::max(compute, cache + memory);
  return {.ms = ms,
          .share = fraction(ms.mean, run_ms),
          .memory_bytes = uncached,
          .floor_ms = floor,
          .bound = compute > cache + memory ? "compute"
                   : memory > cache         ? "memory"
                                            : "cache",
          .of_roof = fraction(floor, usual_ms(runs, ms)),
          .modelled_ms = step.modelled_ms / profile.threads};
}

LineTimes line_times(const PlanProfile& runs, std::string_view line, double run_ms) {
  std::vector<double> ms =
      line == kOverheadLine ? overhead_ms(runs) : std::vector<double>(runs.total_ms.size());
  size_t steps = 0;
  for (size_t i = 0; i < runs.step_ms.size(); ++i) {
    if (line_of(runs.plan.steps[i]) != line) continue;
    std::ranges::transform(ms, runs.step_ms[i], ms.begin(), std::plus());
    ++steps;
  }
  const Summary summary = summarize(ms);
  return {line, steps, summary, fraction(summary.mean, run_ms)};
}

}  // namespace

std::string_view line_of(const StepSummary& step) {
  const auto& [compute, copies, quantizing, overhead] = kTimeLines;
  if (step.op == "Quantize" || step.op == "QuantizeOnGrid" || step.op == "Dequantize")
    return quantizing;
  return step.copy ? copies : compute;
}

Breakdown break_down(const Profile& profile, const PlanProfile& runs) {
  Breakdown result{.total_ms = summarize(runs.total_ms)};
  const double run_ms = result.total_ms.mean;
  for (const std::string_view line : kTimeLines)
    result.lines.push_back(line_times(runs, line, run_ms));
  double error_ms = 0;
  for (size_t i = 0; i < runs.step_ms.size(); ++i) {
    const StepTimes& step = result.steps.emplace_back(step_times(profile, runs, i, run_ms));
    result.cost_model.modelled_ms += step.modelled_ms;
    result.cost_model.measured_ms += usual_ms(runs, step.ms);
    error_ms += std::abs(step.modelled_ms - usual_ms(runs, step.ms));
  }
  result.cost_model.step_error = fraction(error_ms, result.cost_model.measured_ms);
  return result;
}

std::vector<double> overhead_ms(const PlanProfile& runs) {
  std::vector<double> ms = runs.total_ms;
  for (const auto& step : runs.step_ms) std::ranges::transform(ms, step, ms.begin(), std::minus());
  return ms;
}

double load_ms(const Profile& profile) {
  double ms = 0;
  for (const LoadPhase& phase : profile.load) ms += phase.ms;
  return ms;
}

}  // namespace edgewise
