#include "exec/timing.h"

#include <cstring>
#include <random>

#include "base/median.h"
#include "base/stopwatch.h"
#include "ops/quantized.h"

namespace edgewise {
namespace {

/// No cache is larger, so cycling through more weights would change nothing.
constexpr int64_t kMostWeightBytes = 128 << 20;
constexpr size_t kMostRounds = 25;

/// Small and never subnormal, so that no product is slow.
void fill_with_floats(std::byte* data, int64_t bytes) {
  auto* floats = reinterpret_cast<float*>(data);
  for (int64_t i = 0; i < bytes / int64_t{sizeof(float)}; ++i) {
    floats[i] = (static_cast<float>(i * 37 % 64) - 31.5F) / 1024;
  }
}

/// Some kernels are faster on typical inputs than on noise: those that skip zeros, and those that
/// count on most bytes being near their zero point.
void fill_input(const Step& step, size_t input, std::byte* data, int64_t bytes) {
  constexpr int64_t kPeriod = 1 << 16;  // Too long for a branch predictor to learn.
  const double zeros = input == 0 ? step.hints.zeros : 0;
  const bool are_bytes = step.inputs[input].type.dtype == DType::kUint8;
  const auto* quantized = step.op.as<ops::QConvolution>();
  const int64_t first = std::min(bytes, kPeriod), zero_point = quantized ? quantized->padding : 0;
  std::minstd_rand random;
  fill_with_floats(data, first);
  for (int64_t i = 0; i < first && are_bytes; ++i) {
    const auto bell = static_cast<int64_t>(random() % 64 + random() % 64) - 63;
    data[i] = static_cast<std::byte>(std::clamp<int64_t>(zero_point + bell, 0, UINT8_MAX));
  }
  for (int64_t i = 0; i < first && zeros > 0; i += sizeof(float)) {
    if (static_cast<double>(random() % 100) < 100 * zeros) std::memset(data + i, 0, sizeof(float));
  }
  for (int64_t i = first; i < bytes; i += first)
    std::memcpy(data + i, data, std::min(first, bytes - i));
}

int64_t padded_bytes(const Operand& operand) { return round_up(operand.end_bytes(), kAlignment); }

}  // namespace

void StepTimer::Memory::reserve(int64_t size) {
  if (size <= bytes) return;
  data = allocate_pages(bytes = size);
  fill_with_floats(data.get(), bytes);
}

double StepTimer::time_once(const Step& step, const Job& job) {
  InlineVector<std::byte*, kMaxOperands> buffers;
  std::byte* next = operands_.data.get();
  for (size_t i = 0; i < step.operand_count(); ++i) {
    const int64_t bytes = padded_bytes(step.operand(i));
    if (step.operand(i).space == Space::kWeights) {
      if (next_weights_ + bytes > weights_.bytes) next_weights_ = 0;
      buffers.push_back(weights_.data.get() + next_weights_);
      next_weights_ += bytes;
    } else {
      if (i < step.inputs.size()) fill_input(step, i, next, bytes);
      buffers.push_back(next);
      next += bytes;
    }
  }
  const Call call{buffers, next};
  const Stopwatch stopwatch;
  for (int64_t task = 0, tasks = job.tasks(); task < tasks; ++task) job.run(call, task);
  return std::max(stopwatch.milliseconds() * 1e6, 1.0);
}

std::vector<double> StepTimer::time(std::span<const Step* const> steps, double milliseconds) {
  const Stopwatch stopwatch;
  std::vector<std::unique_ptr<Job>> jobs;
  for (const Step* step : steps) {
    int64_t operand_bytes = jobs.emplace_back(backend_.bind(*step, 1))->scratch_bytes();
    int64_t weight_bytes = 0;
    for (size_t i = 0; i < step->operand_count(); ++i) {
      const Operand& operand = step->operand(i);
      (operand.space == Space::kWeights ? weight_bytes : operand_bytes) += padded_bytes(operand);
    }
    operands_.reserve(operand_bytes);
    weights_.reserve(std::max(weight_bytes, std::min(model_bytes_, kMostWeightBytes)));
  }
  std::vector<std::vector<double>> samples(steps.size());
  do {
    for (size_t i = 0; i < steps.size(); ++i) samples[i].push_back(time_once(*steps[i], *jobs[i]));
  } while (stopwatch.milliseconds() < milliseconds && samples[0].size() < kMostRounds);
  std::vector<double> medians(steps.size());
  std::ranges::transform(samples, medians.begin(), median);
  return medians;
}

std::optional<double> time_ratio(const Program& a, const Program& b, const Backend& backend,
                                 int threads, double milliseconds,
                                 std::span<const Device* const> devices) {
  const Stopwatch total;
  std::vector<Tensor> tensors;
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  for (const TensorInfo& info : a.inputs) {
    const TensorRef input = tensors.emplace_back(type_of(info)).ref();
    if (input.dtype == DType::kFloat32)
      fill_with_floats(static_cast<std::byte*>(input.data), input.bytes());
    inputs.push_back(input.data);
  }
  outputs.reserve(a.outputs.size());
  for (const TensorInfo& info : a.outputs)
    outputs.push_back(tensors.emplace_back(type_of(info)).ref().data);

  ThreadPool pool(threads);
  Executor first(a, backend, pool, devices), second(b, backend, pool, devices);
  const auto time = [&](Executor& executor) {
    executor.run(inputs, outputs);  // The other program has just emptied the caches.
    const Stopwatch stopwatch;
    executor.run(inputs, outputs);
    return std::max(stopwatch.milliseconds(), 1e-6);
  };
  std::vector<double> ratios;
  try {
    do {
      const double base = time(first);
      ratios.push_back(time(second) / base);
    } while (total.milliseconds() < milliseconds && ratios.size() < 4 * kMostRounds);
  } catch (const Error&) {
    return std::nullopt;
  }
  return median(ratios);
}

}  // namespace edgewise
