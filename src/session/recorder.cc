#include "session/recorder.h"

#include <cmath>
#include <numeric>

#include "base/checksum.h"

namespace edgewise {
namespace {

constexpr int64_t kKeptRuns = 1000;
constexpr int64_t kOutputSamples = 256;
/// Up to this many sets of sizes are reported one by one.
constexpr size_t kMostSizes = 8;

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

/// Visits the numbers of a plan that depend on its sizes, but for those of its memory.
template <typename Summary, typename Visit>
void for_each_figure(Summary& plan, const Visit& visit) {
  visit(plan.macs);
  for (auto* tensors : {&plan.inputs, &plan.outputs}) {
    for (auto& tensor : *tensors) std::ranges::for_each(tensor.shape, visit);
  }
  for (auto& step : plan.steps) {
    std::ranges::for_each(step.shape, visit);
    visit(step.macs), visit(step.bytes), visit(step.estimated_ms), visit(step.modelled_ms);
  }
}

void sample(const RunRecord& run, PlanProfile& profile) {
  std::string checksums;
  for (size_t i = 0; i < run.inputs.size(); ++i) {
    const auto* bytes = static_cast<const std::byte*>(run.inputs[i]);
    checksums += to_hex(checksum(std::span(bytes, type_of(run.plan.inputs[i]).bytes())));
  }
  profile.input_checksum = to_hex(checksum(checksums));
  for (size_t i = 0; i < run.outputs.size(); ++i) {
    const TensorRef output{type_of(run.plan.outputs[i]), run.outputs[i]};
    const int64_t count = std::min<int64_t>(output.count(), kOutputSamples);
    std::vector<double>& samples = profile.output_samples.emplace_back();
    for (int64_t j = 0; j < count; ++j) samples.push_back(output.get(j * output.count() / count));
  }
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
    const std::string_view precision =
        step.runtime == kCpu ? backend.precision(step) : executor.precision(plan.steps.size());
    plan.macs += plan.steps.emplace_back(summarize_step(step, precision, backend)).macs;
  }
  return plan;
}

void append_stage(PlanSummary& plan, PlanSummary next) {
  const int64_t steps = std::ssize(plan.steps);
  for (const auto& [offset, bytes, first, last] : next.buffers) {
    plan.buffers.push_back({offset, bytes, steps + first, steps + last});
  }
  std::ranges::move(next.steps, std::back_inserter(plan.steps));
  std::ranges::move(next.fallbacks, std::back_inserter(plan.fallbacks));
  plan.outputs = std::move(next.outputs);
  plan.arena_bytes = std::max(plan.arena_bytes, next.arena_bytes);
  plan.peak_live_bytes = std::max(plan.peak_live_bytes, next.peak_live_bytes);
  plan.scratch_bytes = std::max(plan.scratch_bytes, next.scratch_bytes);
  plan.weight_bytes += next.weight_bytes;
  plan.device_bytes += next.device_bytes;
  plan.macs += next.macs;
}

Recorder::Series::Series(PlanSummary plan) : profile_{std::move(plan)} {
  ring_.reserve(kKeptRuns * (profile_.plan.steps.size() + 1));
}

void Recorder::Series::record(const RunRecord& run) {
  if (profile_.runs == 0) sample(run, profile_);
  const size_t width = run.step_ms.size() + 1;
  if (profile_.runs < kKeptRuns) ring_.resize(ring_.size() + width);
  double* row = &ring_[profile_.runs++ % kKeptRuns * width];
  *std::ranges::copy(run.step_ms, row).out = run.total_ms;
}

PlanProfile Recorder::Series::profile() const {
  PlanProfile profile = profile_;
  profile.step_ms.resize(profile.plan.steps.size());
  for (int64_t run = std::max<int64_t>(profile.runs - kKeptRuns, 0); run < profile.runs; ++run) {
    const double* row = &ring_[run % kKeptRuns * (profile.step_ms.size() + 1)];
    for (std::vector<double>& times : profile.step_ms) times.push_back(rounded(*row++));
    profile.total_ms.push_back(rounded(*row));
  }
  return profile;
}

bool Recorder::has_steps_of(const PlanSummary& plan) const {
  const auto are_alike = [](const StepSummary& a, const StepSummary& b) {
    return a.kernel == b.kernel && a.nodes == b.nodes && a.shape.size() == b.shape.size();
  };
  const auto match = [](const TensorInfo& a, const TensorInfo& b) {
    return a.name == b.name && a.dtype == b.dtype && a.shape.size() == b.shape.size();
  };
  return std::ranges::equal(largest_.steps, plan.steps, are_alike) &&
         std::ranges::equal(largest_.inputs, plan.inputs, match) &&
         std::ranges::equal(largest_.outputs, plan.outputs, match);
}

size_t Recorder::index_of(const PlanSummary& plan) {
  std::string figures;
  for_each_figure(plan, [&](auto figure) { figures += fmt::format("{} ", figure); });
  const auto [entry, is_new] = indices_.try_emplace(checksum(figures), indices_.size());
  if (is_new && by_size_.size() < kMostSizes) by_size_.emplace_back(plan);
  if (plan.arena_bytes > largest_.arena_bytes) largest_ = plan;
  size_t count = 0;
  for_each_figure(plan, [&](auto /*figure*/) { ++count; });
  sums_.resize(count);
  return entry->second;
}

void Recorder::record(size_t index, const RunRecord& run) {
  if (index < by_size_.size()) by_size_[index].record(run);
  all_.record(run);
  double* sum = sums_.data();
  for_each_figure(run.plan, [&](auto figure) { *sum++ += static_cast<double>(figure); });
}

std::vector<PlanProfile> Recorder::profiles() const {
  std::vector<PlanProfile> profiles;
  if (indices_.size() <= kMostSizes) {
    for (const Series& series : by_size_) profiles.push_back(series.profile());
  } else {
    PlanProfile& mixed = profiles.emplace_back(all_.profile());
    mixed.sizes = std::ssize(indices_);
    mixed.plan = largest_;
    const double* sum = sums_.data();
    for_each_figure(mixed.plan, [&]<typename T>(T& figure) {
      const double mean = *sum++ / static_cast<double>(std::max<int64_t>(mixed.runs, 1));
      figure = static_cast<T>(std::is_integral_v<T> ? std::round(mean) : rounded(mean));
    });
  }
  std::erase_if(profiles, [](const PlanProfile& profile) { return profile.runs == 0; });
  return profiles;
}

Recorder* find_recorder(std::list<Recorder>& recorders, const PlanSummary& plan) {
  constexpr size_t kMostRecorders = 64;
  for (Recorder& recorder : recorders) {
    if (recorder.has_steps_of(plan)) return &recorder;
  }
  return recorders.size() < kMostRecorders ? &recorders.emplace_back(plan) : nullptr;
}

}  // namespace edgewise
