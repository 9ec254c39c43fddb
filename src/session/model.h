#pragma once

#include <set>

#include "backends/cpu/backend.h"
#include "backends/registry.h"
#include "base/cores.h"
#include "compiler/jit.h"
#include "exec/executor.h"
#include "formats/container/container.h"
#include "session/work_mutex.h"

namespace edgewise {

/// The container lacks the next stage, and the compiler cannot go on from a stored one. The run is
/// to start again, with stages from the compiler.
struct StoredStagesEnded {};

/// What the caller takes a file for. A decoder writes to one of its inputs, so only a Generator
/// may run it.
enum class ModelKind : uint8_t { kPlain, kDecoder };

/// A model's path, or else its contents.
struct ModelSource {
  std::filesystem::path path;
  std::optional<Bytes> bytes;
};

/// What the sessions of one model share: its file, its devices and its programs. The data that is
/// public never changes after construction, and any thread may call anything.
class Model::Impl {
 public:
  Impl(ModelSource source, const SessionOptions& session_options,
       std::vector<std::string> extra_inputs = {}, ModelKind kind = ModelKind::kPlain);

  /// The same model, opened again so that these of its optional inputs are inputs like the others.
  std::shared_ptr<Impl> with_inputs(const std::vector<std::string>& names);

  /// One that a session holds already, or else one that the container stores, or else a new one
  /// from the compiler. Errors name the model. May throw StoredStagesEnded.
  std::shared_ptr<const Stage> find_stage(const StageRequest& request, PhaseTimer& timer);
  /// Whether the container has a first stage for just these arguments.
  bool stores_fixed_stage(std::span<const int64_t> arguments) const;
  /// Throws an UnsupportedError if a specialized program needs more memory than it may take.
  void check_memory(const Program& program) const;

  /// Throws an UnsupportedError if this processor lacks `isa`.
  void require_runnable() const;

  /// Leaves the runtime that failed out of all later plans. Throws a DeviceError if it is the last.
  void give_up(const DeviceFailure& error);

  PhaseTimer load_timer;
  const std::string name;
  const SessionOptions options;
  const Threading threading;
  const cpu::Isa& isa;
  /// It is made once the file has told its precision.
  std::unique_ptr<const cpu::CpuBackend> backend;
  /// All that were opened, whether they have failed since or not.
  std::vector<const Device*> devices;
  ImageSettings image;
  /// With kDynamic for dimensions that are open.
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// The inputs of an .onnx model that have a default value.
  std::vector<std::string> optional_inputs;
  /// Null unless it is a language model.
  std::shared_ptr<const DecoderSettings> decoder;
  /// The plans of a container read their weights from its file.
  FileWatch watch;

 private:
  void open_file();
  void open_devices(const RuntimeList& list);
  /// Opens it on first use. Null in the execute-only library.
  Jit* jit();
  [[noreturn]] void refuse_to_compile() const;
  [[noreturn]] void refuse_request(const StageRequest& request) const;
  Stage load_or_compile(const StageRequest& request, const Platform& platform, PhaseTimer& timer);
  Stage race_runtimes(const StageRequest& request, PhaseTimer& timer);
  void remember(const std::shared_ptr<const Stage>& stage);
  void tell_of_recompiling(const StageRequest& request);
  void tell_of_fallbacks(const Program& program);

  std::vector<std::unique_ptr<Device>> owned_devices_;
  std::vector<std::string> extra_inputs_;
  ModelKind kind_;
  /// Its bytes are kept only if the model has optional inputs.
  ModelSource source_;
  /// Of the file of such a model.
  uint64_t checksum_ = 0;
  /// Those of a container.
  container::Settings settings_;
  std::vector<Arguments> stored_shapes_;
  /// Guards the rest. A notice handler may well open another session.
  WorkMutex mutex_;
  Bytes file_;
  std::shared_ptr<const container::Reader> container_;
  TransformedWeights transformed_;
  std::unique_ptr<Jit> jit_;
  Platform platform_;
  bool has_to_race_ = false;
  /// False once a run has needed a stage that the container lacks, after one that it stores.
  bool uses_stored_stages_ = true;
  /// Those that some session holds.
  std::vector<std::weak_ptr<const Stage>> stages_;
  /// The latest that serve every run, or many sizes. They stay for the next session.
  std::deque<std::shared_ptr<const Stage>> kept_;
  std::map<std::vector<std::string>, std::weak_ptr<Impl>> by_extra_inputs_;
  std::set<std::string> told_;
};

/// Its errors all have kinds.
std::shared_ptr<Model::Impl> open_model(ModelSource source, const SessionOptions& options,
                                        ModelKind kind);

/// Whether a stage with these links and symbols is one that `request` asks for.
bool serves(const StageLinks& links, const Symbols* symbols, const StageRequest& request);

std::optional<Stage> find_stored_plan(const container::Reader& container,
                                      const StageRequest& request, const Platform& platform,
                                      TransformedWeights& made);

/// Such as "gpu,cpu".
std::string describe_runtimes(const Platform& platform);
/// What find_stored_plan() missed, such as "avx2 from this release".
std::string describe_missing(const container::Reader& container, const Platform& platform);
/// The flags of `edgewise compile` that store a plan for `platform`, quoted.
std::string compile_flags(const Platform& platform, CpuPrecision compiled);

}  // namespace edgewise
