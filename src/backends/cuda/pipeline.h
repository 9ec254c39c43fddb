#pragma once

#include "backends/cuda/commands.h"
#include "backends/cuda/gpu.h"

namespace edgewise::cuda {

/// A program's steps in float32, or in float16 where the plan allows it, with all their memory. It
/// throws DeviceFailure, OutOfRange and Interrupted. Only run() makes the context current by
/// itself.
class Pipeline {
 public:
  Pipeline(const Gpu& gpu, const Program& program, bool float16);

  /// See DeviceProgram::run. It is one launch of a graph, and writes to `buffers` only once all has
  /// gone well.
  void run(size_t first, std::span<const HostBuffers> buffers, std::span<double> milliseconds);

  /// Covers the kernels, all their arguments and the weights.
  uint64_t fingerprint() const { return fingerprint_; }

  // The parts, for the first-use check.
  const Program& program() const { return program_; }
  const Storage& storage() const { return storage_; }
  const Stream& stream() const { return stream_; }
  std::span<const Command> commands() const { return commands_; }
  /// The start of its buffer. `i` is the index of an operand.
  Address buffer_of(const Step& step, size_t i) const;
  /// Where the bytes of a transfer wait on the host.
  std::span<std::byte> staged(const Command& transfer) const;
  void enqueue(const Command& command);
  /// Enqueues the graph of the commands for these steps.
  void enqueue_graph(size_t first, size_t end, bool is_timed = false);
  /// Fills every tensor with NaN, and forgets any overflow.
  void wipe() const;

 private:
  /// A Launch, as the driver takes it.
  struct Call {
    Object function;
    int shared_bytes;
    /// Of the bindings, and then of the overflow flag.
    std::vector<Address> addresses;
  };

  /// What a command needs beyond itself.
  struct Prepared {
    std::vector<Call> calls;
    int64_t staged_at = 0;
  };

  struct Buffer {
    int64_t bytes = 0;
    Owned memory;
  };

  void allocate();
  /// Adds what sets it apart from others to `description`.
  Call prepare(const Command& command, const Launch& launch, std::string& description);
  std::span<Command> commands_between(size_t first, size_t end);
  size_t index_of(const Command& command) const { return &command - commands_.data(); }
  void write_times(std::span<const Command> commands, size_t first,
                   std::span<double> milliseconds) const;

  const Gpu& gpu_;
  const Context& context_;
  const Program& program_;
  Storage storage_;
  std::vector<Command> commands_;
  std::vector<Prepared> prepared_;  ///< For each command.
  uint64_t fingerprint_ = 0;

  Stream stream_;
  std::map<int64_t, Buffer> tensors_;
  /// By their index in the program, and whether they are float16.
  std::map<std::pair<int64_t, bool>, std::shared_ptr<const Gpu::Weights>> weights_;
  std::vector<Owned> tables_;
  Owned scratch_;
  /// One int, which a kernel sets if it stores a value that is too large for float16.
  Owned overflow_;
  /// On the host: that flag, then the bytes of each transfer.
  Owned staging_;
  /// Before each command and after the last, once a run has asked for times.
  std::vector<Owned> events_;
  /// By the arguments of enqueue_graph().
  std::map<std::tuple<size_t, size_t, bool>, Owned> graphs_;
};

}  // namespace edgewise::cuda
