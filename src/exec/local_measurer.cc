#include "exec/local_measurer.h"

#include <cstring>
#include <list>
#include <random>

#include "base/stopwatch.h"
#include "exec/specialize.h"
#include "ops/quantized.h"

namespace edgewise {
namespace {

/// Small and never subnormal, so that no multiplication is slow.
void fill_with_floats(std::byte* data, int64_t bytes) {
  auto* floats = reinterpret_cast<float*>(data);
  for (int64_t i = 0; i < bytes / int64_t{sizeof(float)}; ++i) {
    floats[i] = (static_cast<float>(i * 37 % 64) - 31.5F) / 1024;
  }
}

/// Some kernels are faster on typical inputs than on noise: those that skip zeros, and those that
/// count on most 8-bit values being near their zero point.
void fill_input(const Step& step, size_t input, std::byte* data, int64_t bytes) {
  constexpr int64_t kPeriod = 1 << 16;  // Too long for a branch predictor to learn.
  const double zeros = input == 0 ? step.hints.zeros : 0;
  const bool is_uint8 = step.inputs[input].type.dtype == DType::kUint8;
  const auto* quantized = step.op.as<ops::QConvolution>();
  const int64_t first = std::min(bytes, kPeriod), zero_point = quantized ? quantized->padding : 0;
  std::minstd_rand random;
  fill_with_floats(data, first);
  for (int64_t i = 0; i < first && is_uint8; ++i) {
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

std::byte* writable(const Bytes& memory) { return const_cast<std::byte*>(memory.data.get()); }

void reserve(Bytes& memory, int64_t bytes) {
  if (std::cmp_less_equal(bytes, memory.size)) return;
  memory = {allocate_pages(bytes), static_cast<size_t>(bytes)};
  fill_with_floats(writable(memory), bytes);
}

/// The median of each of `count` timings. They take turns for as long as `goes_on` says, which is
/// given the number of rounds so far.
template <typename Time, typename GoesOn>
std::vector<double> medians_in_turns(size_t count, const Time& time, const GoesOn& goes_on) {
  std::vector<std::vector<double>> samples(count);
  for (int rounds = 0; rounds == 0 || goes_on(rounds); ++rounds) {
    for (size_t i = 0; i < count; ++i) samples[i].push_back(time(i));
  }
  std::vector<double> medians(count);
  std::ranges::transform(samples, medians.begin(), median);
  return medians;
}

struct MadeUpPorts {
  explicit MadeUpPorts(const Program& program) {
    for (const TensorInfo& info : program.inputs) {
      const Tensor& input = tensors.emplace_back(type_of(info));
      if (info.dtype == DType::kFloat32)
        fill_with_floats(input.data<std::byte>(), input.type().bytes());
      inputs.push_back(input.storage());
    }
    for (const TensorInfo& info : program.outputs) {
      outputs.push_back(tensors.emplace_back(type_of(info)).data<void>());
    }
  }

  std::vector<Tensor> tensors;
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
};

/// Each step runs by itself, on zeros in the device's own memory.
std::vector<double> time_on_device(const Device& device, std::span<const Step> steps,
                                   const Target& target, double milliseconds) {
  std::vector<Program> programs(steps.size());
  std::vector<std::unique_ptr<DeviceProgram>> loaded;
  const auto time = [&](size_t i) {
    const HostBuffers none(steps[i].operand_count());
    double ms = 0;
    while (loaded[i]->run(0, {&none, 1}, {&ms, 1}) != DeviceProgram::Outcome::kDone) {
    }
    return std::max(ms * 1e6, 1.0);
  };
  const Stopwatch loading;
  for (size_t i = 0; i < steps.size() && loading.milliseconds() < milliseconds; ++i) {
    programs[i].target = target;
    Step& step = programs[i].steps.emplace_back(steps[i]);
    for (size_t j = 0; j < step.operand_count(); ++j) {
      step.operand(j).space = Space::kDevice;
      step.operand(j).location = static_cast<int64_t>(j);
      programs[i].device_buffers.push_back(step.operand(j).end_bytes());
    }
    loaded.push_back(device.load(programs[i]));
    time(i);
  }
  constexpr int kLeastRounds = 3, kMostRounds = 15;
  constexpr double kEnoughMs = 100;
  const Stopwatch running;
  return medians_in_turns(loaded.size(), time, [&](int rounds) {
    return rounds < kLeastRounds || (rounds < kMostRounds && running.milliseconds() < kEnoughMs);
  });
}

}  // namespace

std::vector<double> LocalMeasurer::time_steps(std::span<const Step> steps, const Target& target,
                                              int64_t weight_bytes, double milliseconds) {
  std::vector<Step> sized;
  for (const Step& step : steps) sized.push_back(at_typical_sizes(step));
  if (sized[0].runtime == kCpu) return time_on_cpu(sized, weight_bytes, milliseconds);
  return time_on_device(*find_device(devices_, sized[0].runtime), sized, target, milliseconds);
}

/// On one thread, and with the caches as an inference finds them: the inputs were just written, and
/// the weights were last read a whole model ago.
std::vector<double> LocalMeasurer::time_on_cpu(std::span<const Step> steps, int64_t model_bytes,
                                               double milliseconds) {
  // No cache is larger, so cycling through more weights would change nothing.
  constexpr int64_t kMostWeightBytes = 128 << 20;
  constexpr int kMostRounds = 25;
  const Stopwatch stopwatch;
  std::vector<std::unique_ptr<Job>> jobs;
  for (const Step& step : steps) {
    int64_t operand_bytes = jobs.emplace_back(cpu_->bind(step, 1))->scratch_bytes();
    int64_t weight_bytes = 0;
    for (size_t i = 0; i < step.operand_count(); ++i) {
      const Operand& operand = step.operand(i);
      (operand.space == Space::kWeights ? weight_bytes : operand_bytes) += padded_bytes(operand);
    }
    reserve(operands_, operand_bytes);
    reserve(weights_, std::max(weight_bytes, std::min(model_bytes, kMostWeightBytes)));
  }
  return medians_in_turns(
      steps.size(), [&](size_t i) { return time_once(steps[i], *jobs[i]); },
      [&](int rounds) { return rounds < kMostRounds && stopwatch.milliseconds() < milliseconds; });
}

double LocalMeasurer::time_once(const Step& step, const Job& job) {
  InlineVector<std::byte*, kMaxOperands> buffers;
  std::byte* next = writable(operands_);
  for (size_t i = 0; i < step.operand_count(); ++i) {
    const int64_t bytes = padded_bytes(step.operand(i));
    if (step.operand(i).space == Space::kWeights) {
      if (!weights_.contains(next_weights_, bytes)) next_weights_ = 0;
      buffers.push_back(writable(weights_) + next_weights_);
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

std::vector<std::vector<double>> LocalMeasurer::profile(std::span<const Program> programs,
                                                        int threads, double milliseconds) {
  constexpr int kMostRounds = 40;
  const Stopwatch total;
  std::vector<Program> sized;
  for (const Program& program : programs) {
    sized.push_back(at_typical_sizes(program, *cpu_));
    if (sized.back().steps.size() != program.steps.size()) return {};
  }
  const MadeUpPorts ports(sized[0]);
  ThreadPool pool(threads);
  std::list<Executor> executors;
  for (const Program& program : sized) executors.emplace_back(program, *cpu_, pool, devices_);

  std::vector<double> times(sized[0].steps.size());
  std::vector samples(sized.size(), std::vector<std::vector<double>>(times.size()));
  try {
    for (int round = 0; round == 0 || (round < kMostRounds && total.milliseconds() < milliseconds);
         ++round) {
      for (auto own = samples.begin(); Executor & executor : executors) {
        executor.run(ports.inputs, ports.outputs);  // Another has just emptied the caches.
        executor.run(ports.inputs, ports.outputs, times);
        for (size_t i = 0; i < times.size(); ++i) (*own)[i].push_back(times[i]);
        ++own;
      }
    }
  } catch (const Error&) {
    return {};
  }
  std::vector medians(sized.size(), times);
  for (size_t i = 0; i < sized.size(); ++i)
    std::ranges::transform(samples[i], medians[i].begin(), median);
  return medians;
}

std::optional<double> ProgramMeasurer::time_ratio(const Program& a, const Program& b, int threads,
                                                  double milliseconds) {
  if (a.symbols != nullptr || b.symbols != nullptr) {
    return time_ratio(at_typical_sizes(a, *cpu_), at_typical_sizes(b, *cpu_), threads,
                      milliseconds);
  }
  constexpr size_t kMostRounds = 100;
  const Stopwatch total;
  const MadeUpPorts ports(a);
  ThreadPool pool(threads);
  Executor first(a, *cpu_, pool, devices_), second(b, *cpu_, pool, devices_);
  const auto time = [&](Executor& executor) {
    executor.run(ports.inputs, ports.outputs);  // The other program has just emptied the caches.
    const Stopwatch stopwatch;
    executor.run(ports.inputs, ports.outputs);
    return std::max(stopwatch.milliseconds(), 1e-6);
  };
  std::vector<double> ratios;
  try {
    do {
      const double base = time(first);
      ratios.push_back(time(second) / base);
    } while (total.milliseconds() < milliseconds && ratios.size() < kMostRounds);
  } catch (const Error&) {
    return std::nullopt;
  }
  return median(ratios);
}

}  // namespace edgewise
