#pragma once

#include <set>
#include "compiler/jit.h"
#include "formats/container/container.h"

#include "backends/cpu/backend.h"
#include "backends/registry.h"
#include "base/cores.h"
#include "session/work_mutex.h"

namespace edgewise {

/// What the sessions of one model share: its file, its devices and its programs. The data that is
/// public never changes after construction, and any thread may call anything.
class Model::Impl {
 public:
  Impl(const std::filesystem::path& path, const SessionOptions& session_options);

  /// The program for inputs of these shapes: one that a session holds already, or else one that the
  /// container stores, or else a new one from the compiler. Errors name the model.
  std::shared_ptr<const Stage> first_stage(const std::vector<TensorInfo>& given, PhaseTimer& timer);
  std::shared_ptr<const Stage> next_stage(const Stage& stage, const Tensor& decision,
                                          PhaseTimer& timer);

  /// Leaves the runtime that failed out of all later plans. Throws a DeviceError if it is the last.
  void give_up(const DeviceFailure& error);

  PhaseTimer load_timer;
  const std::string name;
  const SessionOptions options;
  const Threading threading;
  const cpu::Isa& isa;
  const cpu::CpuBackend backend;
  /// All that were opened, whether they have failed since or not.
  std::vector<const Device*> devices;
  ImageSettings image;
  /// With kDynamic for dimensions that are open.
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// The plans of a container read their weights from its file.
  FileWatch watch;

 private:
  void open_file();
  void open_devices(const RuntimeList& list);
  /// Opens it on first use. Null in the execute-only library.
  Jit* jit();
  [[noreturn]] void refuse_to_compile() const;
  Stage load_or_compile(const std::vector<TensorInfo>& given, const Platform& platform,
                        PhaseTimer& timer);
  Stage race_runtimes(const std::vector<TensorInfo>& given, PhaseTimer& timer);
  std::shared_ptr<const Stage> cached(const std::string& key, const std::function<Stage()>& make);
  void tell_of_fallbacks(const Program& program);

  std::vector<std::unique_ptr<Device>> owned_devices_;
  /// Guards the rest. A notice handler may well open another session.
  WorkMutex mutex_;
  Bytes file_;
  std::shared_ptr<const container::Reader> container_;
  std::unique_ptr<Jit> jit_;
  Platform platform_;
  bool has_to_race_ = false;
  /// The stages that some session holds, by what they were made for.
  std::map<std::string, std::weak_ptr<const Stage>> stages_;
  /// The first of a model of fixed shapes stays, for the next session.
  std::shared_ptr<const Stage> fixed_;
  uint64_t serial_ = 0;
  std::set<std::string> told_;
};

std::optional<Stage> find_stored_plan(const container::Reader& container,
                                      const std::vector<TensorInfo>& inputs,
                                      const Platform& platform);

/// Such as "gpu,cpu".
std::string describe_runtimes(const Platform& platform);
/// What find_stored_plan() missed, such as "avx2 from this release".
std::string describe_missing(const container::Reader& container, const Platform& platform);
/// The flags of `edgewise compile` that store a plan for `platform`, quoted.
std::string compile_flags(const Platform& platform);

}  // namespace edgewise
