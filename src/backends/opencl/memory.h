#pragma once

#include "backends/opencl/gpu.h"

namespace edgewise::opencl {

/// Thrown only where tensors are stored as float16. Its text is such as "an input is too large".
class OutOfRange : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// What becomes of a tensor in float16.
enum class Fit : uint8_t {
  kFits,
  kTooLarge,  ///< A finite value turns infinite.
  kTooSmall,  ///< It is not all zero, but even its largest value is below `least`.
};
Fit to_float16(std::span<const float> from, uint16_t* to, float least = kSmallestNormalHalf);

/// All that a program's steps need in the device's memory. Throws DeviceFailure and OutOfRange.
class Memory {
 public:
  /// `launches` are those of each step. With `float16`, float32 tensors are stored as float16, but
  /// for those that the plan keeps in float32. Below, `i` is the index of an operand.
  Memory(const Context& context, const Handle<cl_command_queue>& queue, Gpu::Shared& shared,
         const Program& program, std::span<const Launches> launches, bool float16);

  bool is_float16(const Step& step, size_t i) const {
    return float16_ && step.operand(i).type.dtype == DType::kFloat32 && !step.keeps_float32(i);
  }
  /// The size of its buffer up to its last element.
  int64_t bytes_of(const Step& step, size_t i) const {
    return step.operand(i).end_bytes() / (is_float16(step, i) ? 2 : 1);
  }

  const Buffer& buffer_of(const Step& step, size_t i) const;
  /// Null if the device cannot view its buffer as an image.
  cl_mem image_of(const Step& step, size_t i);
  cl_mem zeros() const { return zeros_.memory.get(); }
  cl_mem scratch() const { return scratch_.memory.get(); }
  /// One int, which a kernel sets if it stores a value that is too large for float16.
  cl_mem overflow() const { return overflow_.memory.get(); }
  cl_mem add_table(std::span<const std::byte> table);

  void clear(cl_mem memory, int64_t bytes) const;

 private:
  Buffer zeroed(int64_t bytes) const;
  Buffer holding(std::span<const std::byte> bytes) const;
  void add_weights(Gpu::Shared& shared, const Bytes& bytes, const Step& step, size_t i);

  const Context& context_;
  const Handle<cl_command_queue>& queue_;
  bool float16_;
  std::map<int64_t, Buffer> tensors_;
  /// By their index in the program, and whether they are float16.
  std::map<std::pair<int64_t, bool>, std::shared_ptr<const Buffer>> weights_;
  std::vector<Buffer> tables_;
  Buffer zeros_;
  Buffer scratch_;
  Buffer overflow_;
  std::map<std::pair<const Buffer*, bool>, Handle<cl_mem>> images_;
};

}  // namespace edgewise::opencl
