// What a session asks of the compiler when a model has no stored plan that suits it.
#pragma once

#include "backends/cpu/isa.h"
#include "base/stopwatch.h"
#include "edgewise/session.h"
#include "program/backend.h"
#include "program/device.h"

namespace edgewise {
namespace onnx {
struct Remainder;
}

/// Adds up how long each phase of loading a model takes.
struct PhaseTimer {
  /// Starts a phase. The time since the last one ended counts for none.
  void restart() { stopwatch.lap(); }

  /// Counts the time since the last phase ended for `name`, and starts the next.
  void end_phase(std::string_view name) {
    auto phase = std::ranges::find(phases, name, &LoadPhase::name);
    if (phase == phases.end()) phase = phases.insert(phase, {std::string(name)});
    phase->ms += stopwatch.lap();
  }

  Stopwatch stopwatch;
  std::vector<LoadPhase> phases;
};

/// What a plan is to run on.
struct Platform {
  const cpu::Isa* isa;
  /// The backend of `isa`.
  const Backend* cpu;
  /// In bytes, or 0 for none.
  int64_t memory_limit = 0;
  int threads = 1;
  /// In order of preference.
  std::vector<const Device*> devices;
  /// Whether the CPU may take the nodes that they do not.
  bool has_cpu = true;
};

/// A program, and what comes after it. Most models are one stage; see frontend/stages.h.
struct Stage {
  std::shared_ptr<const Program> program;
  uint64_t fingerprint = 0;
  /// For each input of the program, the number of its tensor.
  std::vector<size_t> reads;
  /// Null after the last stage. Otherwise the next depends on the tensor `decider`.
  std::shared_ptr<const onnx::Remainder> remainder;
  size_t decider = 0;
  TensorType decider_type;
  /// Tells the stages of one model apart.
  uint64_t serial = 0;
};

/// Compiles one model in memory, for each set of shapes that it is given.
class Jit {
 public:
  virtual ~Jit() = default;

  /// With the shapes of the session's options, and kDynamic for dimensions that are still open.
  virtual std::vector<TensorInfo> inputs() const = 0;
  virtual std::vector<TensorInfo> outputs() const = 0;

  /// `shapes` has every input.
  virtual Stage first_stage(const Shapes& shapes, const Platform& platform, PhaseTimer& timer) = 0;
  virtual Stage next_stage(const Stage& stage, const Tensor& decision, const Platform& platform,
                           PhaseTimer& timer) = 0;
};

/// As map_file(), for what the user gave as a model. If that is a file or a folder of another known
/// kind, the error says what it is and what to do. The execute-only library knows only one such
/// kind, the Git LFS pointer.
Bytes map_model(const std::filesystem::path& path);

/// For the model at `path`, which `file` maps. Null in the execute-only library.
std::unique_ptr<Jit> open_jit(const std::filesystem::path& path, const Bytes& file,
                              const SessionOptions& options);

}  // namespace edgewise
