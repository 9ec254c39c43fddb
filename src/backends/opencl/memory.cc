#include "backends/opencl/memory.h"

namespace edgewise::opencl {
namespace {

int64_t with_spare_room(int64_t bytes) {
  constexpr int64_t kVectorBytes = kMostLanes * sizeof(float);
  return round_up(bytes, kVectorBytes) + kVectorBytes;
}

int64_t most_elements(const Launches& launches, Binding::Kind kind) {
  int64_t most = 0;
  for (const Launch& launch : launches) {
    for (const Binding& binding : launch.bindings) {
      if (binding.kind == kind) most = std::max(most, binding.number);
    }
  }
  return most;
}

}  // namespace

Memory::Memory(const Context& context, const Handle<cl_command_queue>& queue, Gpu::Shared& shared,
               const Program& program, std::span<const Launches> launches, bool float16)
    : Storage(float16), context_(context), queue_(queue) {
  std::map<int64_t, int64_t> sizes;
  int64_t zeros = 0, scratch = 0;
  for (size_t s = 0; s < program.steps.size(); ++s) {
    const Step& step = program.steps[s];
    for (size_t i = 0; i < step.operand_count() && step.runtime == kGpu; ++i) {
      const Operand& operand = step.operand(i);
      if (operand.space == Space::kDevice) {
        sizes[operand.location] = std::max(sizes[operand.location], bytes_of(step, i));
      } else if (operand.space == Space::kWeights && !launches[s].empty()) {
        add_weights(shared, program.weights[operand.location], step, i);
      }
    }
    const int64_t element = float16 && step.hints.float32_operands.empty() ? 2 : 4;
    zeros = std::max(zeros, element * most_elements(launches[s], Binding::Kind::kZeros));
    scratch = std::max(scratch, element * most_elements(launches[s], Binding::Kind::kScratch));
  }
  for (const auto& [location, bytes] : sizes) tensors_[location] = zeroed(bytes);
  zeros_ = zeroed(zeros);
  scratch_ = zeroed(scratch);
  overflow_ = zeroed(0);
}

const Buffer& Memory::buffer_of(const Step& step, size_t i) const {
  const Operand& operand = step.operand(i);
  return operand.space == Space::kDevice ? tensors_.at(operand.location)
                                         : *weights_.at({operand.location, is_float16(step, i)});
}

cl_mem Memory::image_of(const Step& step, size_t i) {
  const Buffer& buffer = buffer_of(step, i);
  const bool in_float16 = is_float16(step, i);
  const auto [image, is_new] = images_.try_emplace({&buffer, in_float16});
  if (is_new) {
    image->second =
        context_.make_image(buffer.memory.get(), buffer.bytes / (in_float16 ? 2 : 4), in_float16);
  }
  return image->second.get();
}

cl_mem Memory::add_table(std::span<const std::byte> table) {
  return tables_.emplace_back(holding(table)).memory.get();
}

void Memory::clear(cl_mem memory, int64_t bytes) const {
  static constexpr cl_int kZero = 0;
  check(context_.api().clEnqueueFillBuffer(queue_.get(), memory, &kZero, sizeof kZero, 0, bytes, 0,
                                           nullptr, nullptr),
        "clear a buffer");
}

// Drivers allocate on first use, so clearing also makes a lack of memory show now.
Buffer Memory::zeroed(int64_t bytes) const {
  Buffer buffer{context_.make_buffer(with_spare_room(bytes)), with_spare_room(bytes)};
  clear(buffer.memory.get(), buffer.bytes);
  return buffer;
}

Buffer Memory::holding(std::span<const std::byte> bytes) const {
  const int64_t size = with_spare_room(std::ssize(bytes));
  Buffer buffer{context_.make_buffer(size), size};
  check(context_.api().clEnqueueWriteBuffer(queue_.get(), buffer.memory.get(), CL_TRUE, 0,
                                            bytes.size(), bytes.data(), 0, nullptr, nullptr),
        "upload weights");
  return buffer;
}

void Memory::add_weights(Gpu::Shared& shared, const Bytes& bytes, const Step& step, size_t i) {
  const bool in_float16 = is_float16(step, i);
  std::weak_ptr<const Buffer>& known = shared.weights[{bytes.data.get(), bytes.size, in_float16}];
  std::shared_ptr<const Buffer>& own = weights_[{step.operand(i).location, in_float16}];
  own = known.lock();
  if (own != nullptr) return;
  const auto converted = in_float16 ? weights_in_float16(bytes, step, i) : std::vector<uint16_t>();
  known = own = std::make_shared<Buffer>(
      holding(in_float16 ? std::as_bytes(std::span(converted)) : bytes.span()));
}

}  // namespace edgewise::opencl
