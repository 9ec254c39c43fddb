// What a session asks of the compiler when a model has no stored plan that suits it.
#pragma once

#include "backends/cpu/isa.h"
#include "base/stopwatch.h"
#include "edgewise/session.h"
#include "formats/decoder/settings.h"
#include "program/backend.h"
#include "program/device.h"
#include "program/stage.h"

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
  /// What `cpu` was allowed.
  CpuPrecision precision = CpuPrecision::kFloat32;
};

/// A program, and its place in its model; see program/stage.h.
struct Stage {
  std::shared_ptr<const Program> program;
  uint64_t fingerprint = 0;
  StageLinks links;
  /// What the compiler goes on from, at its junction and at its exit. A stored stage has neither.
  std::shared_ptr<const onnx::Remainder> entry, remainder;

  bool is_open() const { return program->symbols != nullptr; }
};

/// What a run needs a stage for.
struct StageRequest {
  /// The stage that has just ended. Null at the start.
  const Stage* before = nullptr;
  std::span<const int64_t> arguments;
  /// If an open stage has turned out unable to run, this says why, and only a fixed one will do.
  std::string refusal;

  uint64_t junction() const { return before != nullptr ? before->links.exit->junction : 0; }
};

/// Compiles the stages of one model in memory.
class Jit {
 public:
  virtual ~Jit() = default;

  /// With the shapes of the session's options, and kDynamic for dimensions that are still open.
  virtual std::vector<TensorInfo> inputs() const = 0;
  virtual std::vector<TensorInfo> outputs() const = 0;
  /// The inputs that have a default value. They are constants, unless they were asked for.
  virtual std::vector<std::string> optional_inputs() const { return {}; }
  /// Null unless it is a language model.
  virtual std::shared_ptr<const DecoderSettings> decoder() const { return nullptr; }

  /// The stage before, if there is one, must be of its own making.
  virtual Stage compile(const StageRequest& request, const Platform& platform,
                        PhaseTimer& timer) = 0;
};

/// As map_file(), for what the user gave as a model. If that is a file or a folder of another known
/// kind, the error says what it is and what to do. The execute-only library knows only one such
/// kind, the Git LFS pointer.
Bytes map_model(const std::filesystem::path& path);

/// For the model at `path`, which `file` maps. Null in the execute-only library.
std::unique_ptr<Jit> open_jit(const std::filesystem::path& path, const Bytes& file,
                              const SessionOptions& options,
                              std::span<const std::string> extra_inputs);
/// The same for a language model. `file` is empty for a folder.
std::unique_ptr<Jit> open_decoder_jit(const std::filesystem::path& path, const Bytes& file);

}  // namespace edgewise
