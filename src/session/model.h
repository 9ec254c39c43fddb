#pragma once

#include <set>

#include "backends/cpu/backend.h"
#include "base/cores.h"
#include "base/mapping.h"
#include "base/work_mutex.h"
#include "session/stored_plans.h"

namespace edgewise {

/// What the sessions of one model share: its file, its devices and its programs. Any thread may
/// call anything.
class Model::Impl {
 public:
  Impl(const std::filesystem::path& path, const SessionOptions& options);

  const std::string& name() const { return name_; }
  const SessionOptions& options() const { return options_; }
  const Threading& threading() const { return threading_; }
  const cpu::Isa& isa() const { return isa_; }
  const Backend& backend() const { return backend_; }
  /// All that were opened, whether they have failed since or not.
  std::span<const Device* const> devices() const { return all_devices_; }
  const ImageSettings& image_settings() const { return image_; }
  const Phases& phases() const { return phases_; }

  /// With kDynamic for dimensions that are open.
  std::span<const TensorInfo> inputs() const { return inputs_; }
  std::span<const TensorInfo> outputs() const { return outputs_; }
  bool is_dynamic() const { return is_dynamic_; }

  /// The plans of a container read their weights from its file. See FileWatch.
  uint64_t check_file() { return watch_ ? watch_->check() : 0; }
  uint64_t file_version() const { return watch_ ? watch_->version() : 0; }

  /// `shapes` has every input. Errors name the model.
  std::shared_ptr<const Stage> first_stage(const Shapes& shapes, Phases& phases);
  std::shared_ptr<const Stage> next_stage(const Stage& stage, const Tensor& decision,
                                          Phases& phases);

  /// Leaves the runtime that failed out of all later plans. Throws an Error if it is the last.
  void give_up(const DeviceFailure& error);

 private:
  void open_file();
  void open_devices(const RuntimeList& list);
  void describe_ports();
  /// Opens the planner on first use. False in the execute-only library, where planner() throws.
  bool can_plan();
  Planner& planner();
  Aim aim_for(const Lineup& lineup) const;
  Stage make_first_stage(const Shapes& shapes, const Lineup& lineup, Phases& phases);
  Stage race(const Shapes& shapes, Phases& phases);
  std::shared_ptr<const Stage> shared(const std::string& key, const std::function<Stage()>& make);
  void tell_of_fallbacks(const Program& program);

  Phases phases_;
  std::filesystem::path path_;
  std::string name_;
  SessionOptions options_;
  Threading threading_;
  const cpu::Isa& isa_;
  cpu::CpuBackend backend_;
  ImageSettings image_;
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> outputs_;
  bool is_dynamic_ = false;
  std::vector<std::unique_ptr<Device>> owned_devices_;
  std::vector<const Device*> all_devices_;
  std::optional<FileWatch> watch_;

  /// Guards the rest. A notice handler may well open another session.
  WorkMutex mutex_;
  Bytes file_;
  std::optional<StoredPlans> stored_;
  std::unique_ptr<Planner> planner_;
  Lineup lineup_;
  bool has_to_race_ = false;
  /// The stages that some session holds, by what they were made for.
  std::map<std::string, std::weak_ptr<const Stage>> stages_;
  /// The first of a model of fixed shapes stays, for the next session.
  std::shared_ptr<const Stage> fixed_;
  uint64_t serial_ = 0;
  std::set<std::string> told_;
};

}  // namespace edgewise
