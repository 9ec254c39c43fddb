#include "session/recorder.h"

#include <cmath>
#include <numeric>

#include "base/checksum.h"

namespace edgewise {
namespace {

constexpr int64_t kKeptRuns = 1000;
constexpr int64_t kOutputSamples = 256;

double to_ms(double nanoseconds) { return nanoseconds / 1e6; }

/// Digits beyond a nanosecond would only make files longer.
double rounded(double ms) { return to_ms(std::round(ms * 1e6)); }

/// Quantized values count by their width, whether they are signed or not.
std::string_view precision_of(const Step& step) {
  const DType dtype = (step.op == Op::kDequantize ? step.inputs[0] : step.output()).type.dtype;
  if (step.op.has(kQuantized) || dtype == DType::kUint8) return "int8";
  return name_of(dtype == DType::kUint16 ? DType::kInt16 : dtype);
}

StepSummary summarize_step(const Step& step, std::string_view precision, const Backend& backend) {
  const double modelled = step.runtime == kCpu
                              ? backend.estimate(step).value_or(0) * static_cast<double>(step.tiles)
                              : step.nanoseconds;
  StepSummary summary{.kernel = step.kernel,
                      .op = std::string(step.op.name()),
                      .runtime = step.runtime,
                      .precision = std::string(precision.empty() ? precision_of(step) : precision),
                      .nodes = step.sources,
                      .copy = step.is_copy(),
                      .shape = to_ints(step.output().shape()),
                      .layout = describe_layout(step.output()),
                      .tiles = step.tiles,
                      .joins_previous = step.joins_previous,
                      .macs = step.tiles * step.op.macs(step.input_types()),
                      .bytes = step.bytes_moved(),
                      .key = to_hex(step.key),
                      .estimated_ms = rounded(to_ms(step.nanoseconds)),
                      .modelled_ms = rounded(to_ms(modelled)),
                      .measured = step.measured};
  for (const RunnerUp& other : step.runners_up) {
    summary.runners_up.push_back({other.kernel, other.layout, rounded(to_ms(other.nanoseconds)),
                                  rounded(to_ms(other.conversion_nanoseconds)), other.measured});
  }
  return summary;
}

}  // namespace

PlanSummary summarize_plan(const Executor& executor, const Backend& backend, uint64_t fingerprint) {
  const Program& program = executor.program();
  PlanSummary plan{
      .fingerprint = to_hex(fingerprint),
      .cpu = program.target.cpu,
      .kernel_set = program.target.kernel_set,
      .arena_bytes = program.arena_bytes,
      .peak_live_bytes = program.peak_live_bytes,
      .scratch_bytes = executor.scratch_bytes(),
      .inputs = program.inputs,
      .outputs = program.outputs,
      .buffers = program.buffers,
      .device_bytes = std::reduce(program.device_buffers.begin(), program.device_buffers.end()),
      .fallbacks = program.fallbacks};
  for (const Bytes& weights : program.weights)
    plan.weight_bytes += static_cast<int64_t>(weights.size);
  for (const Step& step : program.steps) {
    const std::string_view precision = executor.precision(plan.steps.size());
    plan.macs += plan.steps.emplace_back(summarize_step(step, precision, backend)).macs;
  }
  return plan;
}

void append_stage(PlanSummary& plan, PlanSummary next) {
  const int64_t steps = std::ssize(plan.steps);
  for (const auto& [offset, bytes, first, last] : next.buffers) {
    plan.buffers.push_back({plan.arena_bytes + offset, bytes, steps + first, steps + last});
  }
  std::ranges::move(next.steps, std::back_inserter(plan.steps));
  std::ranges::move(next.fallbacks, std::back_inserter(plan.fallbacks));
  plan.outputs = std::move(next.outputs);
  plan.arena_bytes += next.arena_bytes;
  plan.peak_live_bytes = std::max(plan.peak_live_bytes, next.peak_live_bytes);
  plan.scratch_bytes += next.scratch_bytes;
  plan.weight_bytes += next.weight_bytes;
  plan.device_bytes += next.device_bytes;
  plan.macs += next.macs;
}

Recorder::Recorder(PlanSummary plan)
    : profile_{std::move(plan)}, current_(profile_.plan.steps.size()) {
  ring_.reserve(kKeptRuns * (current_.size() + 1));
}

void Recorder::record(double total_ms, std::span<const void* const> inputs,
                      std::span<void* const> outputs) {
  if (profile_.runs == 0) sample(inputs, outputs);
  const size_t width = current_.size() + 1;
  if (profile_.runs < kKeptRuns) ring_.resize(ring_.size() + width);
  double* row = &ring_[profile_.runs++ % kKeptRuns * width];
  *std::ranges::copy(current_, row).out = total_ms;
}

void Recorder::sample(std::span<const void* const> inputs, std::span<void* const> outputs) {
  std::string checksums;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto* bytes = static_cast<const std::byte*>(inputs[i]);
    checksums += to_hex(checksum(std::span(bytes, type_of(plan().inputs[i]).bytes())));
  }
  profile_.input_checksum = to_hex(checksum(checksums));
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorRef output{type_of(plan().outputs[i]), outputs[i]};
    const int64_t count = std::min(output.count(), kOutputSamples);
    std::vector<double>& samples = profile_.output_samples.emplace_back();
    for (int64_t j = 0; j < count; ++j) samples.push_back(output.get(j * output.count() / count));
  }
}

PlanProfile Recorder::profile() const {
  PlanProfile profile = profile_;
  profile.step_ms.resize(current_.size());
  for (int64_t run = std::max<int64_t>(runs() - kKeptRuns, 0); run < runs(); ++run) {
    const double* row = &ring_[run % kKeptRuns * (current_.size() + 1)];
    for (std::vector<double>& times : profile.step_ms) times.push_back(rounded(*row++));
    profile.total_ms.push_back(rounded(*row));
  }
  return profile;
}

Recorder* find_recorder(std::list<Recorder>& recorders, PlanSummary plan) {
  constexpr size_t kMostRecorders = 64;
  for (Recorder& recorder : recorders) {
    const PlanSummary& known = recorder.plan();
    if (known.inputs == plan.inputs && known.outputs == plan.outputs &&
        std::ranges::equal(known.steps, plan.steps, {}, &StepSummary::key, &StepSummary::key)) {
      return &recorder;
    }
  }
  return recorders.size() < kMostRecorders ? &recorders.emplace_back(std::move(plan)) : nullptr;
}

}  // namespace edgewise
