#pragma once

#include "backends/opencl/memory.h"

namespace edgewise::opencl {

/// The work-group nearest to `wanted` that has at most `most_items`, and no side beyond
/// `largest`. What a narrow `grid` would waste of one side goes to the other.
Group fit_group(Group wanted, const Group& grid, const Group& largest, int64_t most_items);

/// A program's steps in float32, or in float16 where the plan allows it, as commands that only have
/// to be enqueued. It throws DeviceFailure, OutOfRange and Interrupted.
class Pipeline {
 public:
  /// `launches` are those of each step; a step of the GPU that has none is a transfer.
  Pipeline(const Gpu& gpu, Gpu::Shared& shared, const Program& program,
           std::span<const Launches> launches, bool float16);

  /// See DeviceProgram::run. It writes to `buffers` only once all has gone well.
  void run(size_t first, std::span<const HostBuffers> buffers, std::span<double> milliseconds);

 private:
  /// A launch or a slice of one, or else a transfer.
  struct Command {
    size_t step;
    cl_kernel kernel = nullptr;
    std::array<size_t, 3> offset{};
    std::array<size_t, 3> global{};
    std::array<size_t, 3> local{};
    /// As the plan expects.
    double nanoseconds = 0;
    /// Of a transfer: which way it goes, and where in the staging area its bytes wait.
    bool uploads = false;
    int64_t staged_at = 0;
    Handle<cl_event> event;

    bool is_transfer() const { return kernel == nullptr; }
    /// The index of a transfer's operand that is on the device.
    size_t operand() const { return uploads ? 1 : 0; }
  };

  /// Says whether its program is fresh.
  bool add_launch(Gpu::Shared& shared, size_t step, const Launch& launch, double nanoseconds);
  void add_in_slices(const Command& whole);
  bool can_use_images(const Step& step, const Launch& launch);
  std::string source_for(const Step& step, const Launch& launch, bool images) const;
  cl_mem memory_for(const Step& step, const Launch& launch, const Binding& binding, bool images);
  void size_grid(Command& command, const Launch& launch) const;

  /// Enqueues the commands and waits. Whatever happens, none is under way afterwards.
  void execute(std::span<Command> commands);
  cl_int enqueue(Command& command);
  double milliseconds_of(const Command& command) const;

  const Context& context_;
  const Api& api_;
  const Program& program_;
  bool float16_;
  bool profiles_;
  Handle<cl_command_queue> queue_;
  Memory memory_;
  std::vector<Handle<cl_kernel>> kernels_;
  std::vector<Command> commands_;
  /// The overflow flag, then the bytes of each transfer. The driver sees no other host memory. Null
  /// once a wait has failed, since the driver may then use it at any time.
  std::unique_ptr<std::byte[]> staging_;
};

}  // namespace edgewise::opencl
