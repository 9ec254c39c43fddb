#pragma once

#include "backends/gpus/storage.h"
#include "backends/opencl/gpu.h"

namespace edgewise::opencl {

/// All that a program's steps need in the device's memory. Throws DeviceFailure and OutOfRange.
class Memory : public Storage {
 public:
  /// `launches` are those of each step.
  Memory(const Context& context, const Handle<cl_command_queue>& queue, Gpu::Shared& shared,
         const Program& program, std::span<const Launches> launches, bool float16);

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
