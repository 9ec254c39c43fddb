#include "backends/cuda/check.h"

#include <random>

#include "backends/cpu/backend.h"
#include "base/checksum.h"
#include "base/interrupt.h"
#include "base/pages.h"
#include "base/strided_copy.h"

namespace edgewise::cuda {
namespace {

struct Tolerance {
  /// A step's result may be off by this share of its own size and of a typical result's,
  double of_step;
  /// and by this much, where numbers are too small to keep all their bits.
  double floor;
  /// The RMS error of a whole model's result may be this share of its RMS.
  double of_model;
};
constexpr Tolerance kFloat16Tolerance{0x1p-8, 0x1p-22, 0x1p-4};
constexpr Tolerance kFloat32Tolerance{0x1p-12, 0x1p-120, 0x1p-8};

/// The elements of `operand`, in a buffer that is as the host would store it.
Tensor tensor_in(const Tensor& buffer, const Operand& operand) {
  return buffer.restrided(operand.shape(), operand.layout);
}

std::span<std::byte> bytes_in(const Tensor& buffer) {
  return {buffer.data<std::byte>(), static_cast<size_t>(buffer.type().bytes())};
}

const cpu::Isa& best_isa() {
  const std::span isas = cpu::all_isas();
  return *std::ranges::find_if(isas, [](const cpu::Isa& isa) { return isa.micro != nullptr; });
}

/// With the fastest of the CPU's kernels that transform nothing, and so round least.
Tensor compute_on_cpu(const Backend& cpu, const Step& step, std::span<const Tensor> inputs) {
  const Candidate best =
      std::ranges::min(cpu.candidates(Request::like(step)), {}, [](const Candidate& each) {
        return std::pair(each.transform != nullptr, each.step.nanoseconds);
      });
  std::vector<std::shared_ptr<std::byte>> memory;
  std::vector<std::byte*> buffers;
  for (size_t i = 0; i < step.operand_count(); ++i) {
    const Operand& operand = best.step.operand(i);
    buffers.push_back(memory.emplace_back(allocate_pages(operand.end_bytes())).get());
    if (i >= inputs.size()) continue;
    WeightRecipe{inputs[i], -1, operand.stored_shape(), operand.layout,
                 i == kTransformedInput ? best.transform : nullptr}
        .pack(buffers[i]);
  }
  const std::unique_ptr<Job> job = cpu.bind(best.step, 1);
  const std::shared_ptr<std::byte> scratch = allocate_pages(job->scratch_bytes() + kAlignment);
  const Call call{buffers, scratch.get()};
  for (int64_t task = 0; task < job->tasks(); ++task) {
    stop_if_interrupted();
    job->run(call, task);
  }
  return Tensor(step.output().type, best.step.output().layout, memory.back()).dense();
}

/// The median magnitude of those that are finite and not zero, which outliers cannot raise.
double typical_size(std::span<const float> values) {
  std::vector<float> sizes;
  for (const float value : values) {
    if (value != 0 && std::isfinite(value)) sizes.push_back(std::abs(value));
  }
  if (sizes.empty()) return 0;
  const auto middle = sizes.begin() + (std::ssize(sizes) - 1) / 2;
  std::ranges::nth_element(sizes, middle);
  return *middle;
}

/// Both are dense.
std::string difference(const Tensor& actual, const Tensor& expected, bool in_float16) {
  if (expected.dtype() != DType::kFloat32)
    return actual == expected ? "" : "other elements than the CPU";
  const std::span<const float> got(actual.data<float>(), actual.count()),
      wanted(expected.data<float>(), expected.count());
  const Tolerance& tolerance = in_float16 ? kFloat16Tolerance : kFloat32Tolerance;
  const double slack = tolerance.of_step * typical_size(wanted) + tolerance.floor;
  // An infinity is as good as any value at the end of the range.
  const double largest = in_float16 ? kLargestHalf : std::numeric_limits<float>::max();
  for (size_t i = 0; i < wanted.size(); ++i) {
    const double a = std::clamp<double>(got[i], -largest, largest),
                 b = std::clamp<double>(wanted[i], -largest, largest);
    if (std::abs(a - b) <= tolerance.of_step * std::abs(b) + slack ||
        (std::isnan(a) && std::isnan(b)))
      continue;
    return fmt::format("{:g} where the CPU gives {:g}", got[i], wanted[i]);
  }
  return "";
}

bool is_finite(const Tensor& dense) {
  return dense.dtype() != DType::kFloat32 ||
         std::ranges::all_of(std::span(dense.data<float>(), dense.count()),
                             [](float value) { return std::isfinite(value); });
}

/// Whether the RMS of their difference is within the tolerance. Both are dense.
bool is_near(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  if (expected.dtype() != DType::kFloat32) return actual == expected;
  double error = 0, allowed = 0;
  for (int64_t i = 0; i < expected.count(); ++i) {
    const double wanted = expected.data<float>()[i];
    error += std::pow(actual.data<float>()[i] - wanted, 2);
    allowed += std::pow(tolerance.of_model * std::abs(wanted) + tolerance.floor, 2);
  }
  return error <= allowed;
}

class Checker {
 public:
  explicit Checker(Pipeline& pipeline)
      : pipeline_(pipeline), storage_(pipeline.storage()), stream_(pipeline.stream()) {}

  std::string check_command(const Command& command) {
    const Step& last = command.steps.back();
    const size_t output = last.inputs.size();
    stream_.fill(pipeline_.buffer_of(last, output), 0xff, storage_.bytes_of(last, output));
    const Buffers buffers = upload_noise(command);
    pipeline_.enqueue(command);
    const std::string fault = difference(download(last, output), on_cpu(command, buffers),
                                         storage_.is_float16(last, output));
    return fault.empty()
               ? fault
               : fmt::format("node '{}' (kernel {}) gives {}", last.name(), last.kernel, fault);
  }

  /// Runs the whole model on noise.
  std::string check_graphs() {
    const std::span commands = pipeline_.commands();
    for (const Command& command : commands) {
      if (!command.uploads()) continue;
      const Step& step = command.steps[0];
      const Tensor input = noise(step.output().type.dtype, step.output().type.count());
      std::ranges::copy(bytes_in(as_stored(input, storage_.is_float16(step, 1))),
                        pipeline_.staged(command).begin());
    }
    const std::string one_by_one = downloads_after([&] {
      for (const Command& command : commands) pipeline_.enqueue(command);
    });
    const std::string in_graphs = downloads_after([&] {
      const std::vector<Step>& steps = pipeline_.program().steps;
      for (size_t first = 0, end = 0; first < steps.size(); first = ++end) {
        while (end < steps.size() && steps[end].runtime == kCuda) ++end;
        if (end > first) pipeline_.enqueue_graph(first, end);
      }
    });
    if (in_graphs != one_by_one) return "its steps give other results in a graph than one by one";
    return check_downloads();
  }

 private:
  /// The GPU's buffers as the host would store them, by their locations.
  using Buffers = std::map<int64_t, Tensor>;

  Tensor on_cpu(const Command& command, const Buffers& buffers) const {
    Tensor value;
    for (size_t link = 0; link < command.steps.size(); ++link) {
      const Step& step = command.steps[link];
      std::vector<Tensor> inputs;
      for (size_t i = 0; i < step.inputs.size(); ++i) {
        const Operand& input = step.inputs[i];
        if (is_carried(command.steps, link, i)) {
          inputs.push_back(value);
        } else {
          inputs.push_back(tensor_in(
              input.space == Space::kDevice ? buffers.at(input.location) : weights(step, i),
              input));
        }
      }
      value = compute_on_cpu(cpu_, step, inputs);
    }
    return value;
  }

  /// Follows the run that has just ended on the CPU, from its uploads on. It sees what a step alone
  /// does not: values beyond the noise's range, and a kernel that writes into another's tensor.
  std::string check_downloads() const {
    Buffers buffers;
    bool has_float16 = false;
    for (const Command& command : pipeline_.commands()) {
      const Step& last = command.steps.back();
      if (command.downloads()) {
        const Operand& result = last.inputs[0];
        if (is_near(staged(command), tensor_in(buffers.at(result.location), result).dense(),
                    has_float16 ? kFloat16Tolerance : kFloat32Tolerance)) {
          continue;
        }
        return "each of its steps agrees with the CPU, but its result does not";
      }
      const bool in_float16 = storage_.is_float16(last, last.inputs.size());
      has_float16 |= in_float16;
      const Tensor exact = command.uploads() ? staged(command) : on_cpu(command, buffers);
      const Tensor value = widened(as_stored(exact, in_float16), in_float16);
      if (!is_finite(value)) break;  // Noise is no input for this model.
      store(value, last.output(), buffers[last.output().location]);
    }
    return "";
  }

  /// The rest of `buffer` stays, since several steps may fill one concatenation.
  static void store(const Tensor& value, const Operand& to, Tensor& buffer) {
    const DType dtype = to.type.dtype;
    if (buffer.dtype() != dtype || buffer.count() < to.layout.end_position()) {
      const Tensor old = std::exchange(buffer, Tensor({dtype, {to.layout.end_position()}}));
      if (old.dtype() == dtype) std::ranges::copy(bytes_in(old), bytes_in(buffer).begin());
    }
    copy_strided(buffer.data<std::byte>(), to.layout, value.storage(), value.layout(),
                 size_of(dtype));
  }

  /// What a transfer has on the host.
  Tensor staged(const Command& transfer) const {
    const Step& step = transfer.steps[0];
    const TensorType& type = step.output().type;
    const bool is_float16 = storage_.is_float16(step, transfer.transferred());
    const Tensor stored({is_float16 ? DType::kFloat16 : type.dtype, type.shape});
    std::ranges::copy(pipeline_.staged(transfer).first(bytes_in(stored).size()),
                      bytes_in(stored).begin());
    return widened(stored, is_float16);
  }

  static bool is_carried(std::span<const Step> chain, size_t link, size_t input) {
    return link > 0 && carried_input(chain[link - 1], chain[link]) == input;
  }

  /// Floats lie between -2 and 2, and are exact in float16.
  Tensor noise(DType dtype, int64_t count) {
    Tensor buffer({dtype, {count}});
    if (dtype == DType::kFloat32) {
      std::generate_n(buffer.data<float>(), count,
                      [&] { return (static_cast<float>(random_() % 1024) - 511.5F) / 256; });
    } else {
      std::ranges::generate(bytes_in(buffer), [&] { return static_cast<std::byte>(random_()); });
    }
    return buffer;
  }

  static Tensor as_stored(const Tensor& buffer, bool in_float16) {
    if (!in_float16) return buffer;
    Tensor halves({DType::kFloat16, buffer.shape()});
    to_float16(std::span(buffer.data<float>(), buffer.count()), halves.data<uint16_t>());
    return halves;
  }

  static Tensor widened(const Tensor& buffer, bool is_float16) {
    if (!is_float16) return buffer;
    Tensor floats({DType::kFloat32, buffer.shape()});
    std::ranges::transform(std::span(buffer.data<uint16_t>(), buffer.count()), floats.data<float>(),
                           float16_value);
    return floats;
  }

  /// Gives the buffers that it filled.
  Buffers upload_noise(const Command& command) {
    Buffers buffers;
    for (size_t link = 0; link < command.steps.size(); ++link) {
      const Step& step = command.steps[link];
      for (size_t i = 0; i < step.inputs.size(); ++i) {
        const Operand& input = step.inputs[i];
        if (input.space != Space::kDevice || is_carried(command.steps, link, i)) continue;
        Tensor& buffer = buffers[input.location];
        if (buffer.count() >= input.layout.end_position()) continue;
        buffer = noise(input.type.dtype, input.layout.end_position());
        const Tensor stored = as_stored(buffer, storage_.is_float16(step, i));
        stream_.upload(pipeline_.buffer_of(step, i), bytes_in(stored));
        stream_.wait();
      }
    }
    return buffers;
  }

  /// The buffer of operand `i`, rounded as on the GPU.
  Tensor weights(const Step& step, size_t i) const {
    const Operand& operand = step.operand(i);
    const int64_t count = operand.layout.end_position();
    const Tensor buffer({operand.type.dtype, {count}}, Layout::identity(count),
                        pipeline_.program().weights[operand.location].data);
    const bool in_float16 = storage_.is_float16(step, i);
    return widened(as_stored(buffer, in_float16), in_float16);
  }

  Tensor download(const Step& step, size_t i) const {
    const Operand& operand = step.operand(i);
    const bool is_float16 = storage_.is_float16(step, i);
    const Tensor stored(
        {is_float16 ? DType::kFloat16 : operand.type.dtype, {operand.layout.end_position()}});
    stream_.download(bytes_in(stored), pipeline_.buffer_of(step, i));
    stream_.wait();
    return tensor_in(widened(stored, is_float16), operand).dense();
  }

  /// The checksums of all that comes down, if `enqueue` starts on wiped memory.
  std::string downloads_after(const std::function<void()>& enqueue) const {
    for (const Command& command : pipeline_.commands()) {
      if (command.downloads()) std::ranges::fill(pipeline_.staged(command), std::byte{0xff});
    }
    pipeline_.wipe();
    enqueue();
    stream_.wait();
    std::string checksums;
    for (const Command& command : pipeline_.commands()) {
      if (command.downloads()) checksums += to_hex(checksum(pipeline_.staged(command)));
    }
    return checksums;
  }

  Pipeline& pipeline_;
  const Storage& storage_;
  const Stream& stream_;
  cpu::CpuBackend cpu_{best_isa()};
  std::minstd_rand random_;
};

}  // namespace

std::string find_fault(Pipeline& pipeline) {
  Checker checker(pipeline);
  for (const Command& command : pipeline.commands()) {
    if (command.launches.empty()) continue;
    if (std::string fault = checker.check_command(command); !fault.empty()) return fault;
  }
  std::string fault = checker.check_graphs();
  pipeline.wipe();  // The noise may have overflowed.
  pipeline.stream().wait();
  return fault;
}

}  // namespace edgewise::cuda
