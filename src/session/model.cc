#include "session/model.h"

#include "base/notice.h"
#include "exec/feeds.h"
#include "exec/local_measurer.h"

namespace edgewise {

// What reads or plans a model gives its errors kinds, so the rest are about the options.
Model::Model(const std::filesystem::path& path, const SessionOptions& options)
    : impl_(in_context<InputError>("", [&] { return std::make_shared<Impl>(path, options); })) {}

Model::Impl::Impl(const std::filesystem::path& path, const SessionOptions& session_options)
    : name(path.string()),
      options(session_options),
      threading(find_perf_profile(options.perf_profile), options.threads),
      isa(cpu::find_isa(options.cpu)),
      backend(isa),
      platform_{&isa, &backend, options.memory_limit, threading.count} {
  require<UnsupportedError>(
      isa.micro != nullptr,
      "this processor cannot run the instruction set '{}'; name another, or none", isa.name);
  require(options.memory_limit >= 0, "the memory limit must be a number of bytes, or 0 for none");
  RuntimeList list(options.runtimes);
  in_context<UnsupportedError>(name, [&] {
    open_file();
    if (container_ && options.runtimes.empty()) list = RuntimeList(container_->settings().runtimes);
  });
  load_timer.end_phase("open file");
  open_devices(list);
  load_timer.end_phase("start runtime");
  if (is_open(inputs)) return;

  const Stage& stage = *first_stage(inputs, load_timer);  // `fixed_` holds it.
  if (stage.remainder != nullptr) return;
  outputs = stage.program->outputs;
  if (!platform_.devices.empty()) return;
  // Nothing will be compiled again.
  jit_.reset();
  container_.reset();
  file_ = {};
}

void Model::Impl::open_file() {
  file_ = map_model(name);
  if (!container::has_magic(file_)) {
    if (jit() == nullptr) refuse_to_compile();
    inputs = jit_->inputs();
    outputs = jit_->outputs();
    file_ = {};  // The compiler keeps what it needs.
    return;
  }
  container_ = std::make_shared<const container::Reader>(file_);
  const container::Reader& reader = *container_;
  watch.start(file_, [kept = container_] { kept->verify_sections(); });
  container::check_options(reader.settings(), options.as_written, options.extra_outputs);
  image = reader.settings().image;
  inputs = with_shapes(reader.inputs(), options.shapes);
  outputs = reader.outputs();
}

void Model::Impl::open_devices(const RuntimeList& list) {
  const DeviceOptions device_options{
      find_perf_profile(options.perf_profile), options.gpu_precision,
      options.cache_dir.empty() ? cache_folder() : options.cache_dir, options.profile,
      [handler = options.on_notice](std::string_view text) { notify(handler, text); }};
  std::vector<std::string> absences;
  for (const Driver* driver : list.drivers) {
    try {
      std::unique_ptr<Device> device = open_device(*driver, device_options);
      if (list.is_auto && !is_worth_timing(*device)) continue;
      devices.push_back(owned_devices_.emplace_back(std::move(device)).get());
    } catch (const DeviceError& error) {
      if (list.is_auto) continue;
      absences.push_back(
          fmt::format("runtime '{}' is not available: {}", driver->name, error.what()));
    }
  }
  if (devices.empty() && !list.has_cpu) {
    std::string reasons;
    for (const std::string& absence : absences) reasons += "\n  " + absence;
    fail<DeviceError>("none of the listed runtimes is available; add 'cpu' to the list:{}",
                      reasons);
  }
  for (const std::string& absence : absences) notify(options.on_notice, absence);
  platform_.devices = devices;
  platform_.has_cpu = list.has_cpu;
  has_to_race_ = list.is_auto;
}

Jit* Model::Impl::jit() {
  if (jit_ == nullptr) jit_ = open_jit(name, file_, options);
  return jit_.get();
}

void Model::Impl::refuse_to_compile() const {
  fail<UnsupportedError>(
      "the execute-only library runs nothing but the plans of a container; make one with "
      "`edgewise compile` and {}{}",
      compile_flags(platform_), container_ ? " for these shapes, or link the full library" : "");
}

std::shared_ptr<const Stage> Model::Impl::first_stage(const std::vector<TensorInfo>& given,
                                                      PhaseTimer& timer) {
  const std::lock_guard lock(mutex_);
  if (fixed_ != nullptr) return fixed_;
  std::string key;
  for (const TensorInfo& input : given) key += to_string(input.shape);
  std::shared_ptr<const Stage> stage = cached(key, [&] {
    return has_to_race_ ? race_runtimes(given, timer) : load_or_compile(given, platform_, timer);
  });
  if (!is_open(inputs)) fixed_ = stage;
  return stage;
}

std::shared_ptr<const Stage> Model::Impl::next_stage(const Stage& stage, const Tensor& decision,
                                                     PhaseTimer& timer) {
  const std::lock_guard lock(mutex_);
  const std::string_view bytes(decision.data<char>(), decision.type().bytes());
  return cached(fmt::format("{} {}", stage.serial, bytes),
                [&] { return jit_->next_stage(stage, decision, platform_, timer); });
}

std::shared_ptr<const Stage> Model::Impl::cached(const std::string& key,
                                                 const std::function<Stage()>& make) {
  if (std::shared_ptr<const Stage> known = stages_[key].lock()) return known;
  // All that is left without a kind is a stored plan that fails its checks.
  const auto stage = std::make_shared<Stage>(in_context<InvalidModelError>(name, make));
  stage->serial = ++serial_;
  tell_of_fallbacks(*stage->program);
  constexpr uint64_t kStagesBetweenSweeps = 64;
  if (serial_ % kStagesBetweenSweeps == 0) {
    std::erase_if(stages_, [](const auto& entry) { return entry.second.expired(); });
  }
  stages_[key] = stage;
  return stage;
}

Stage Model::Impl::load_or_compile(const std::vector<TensorInfo>& given, const Platform& platform,
                                   PhaseTimer& timer) {
  if (container_) {
    if (std::optional<Stage> stage = find_stored_plan(*container_, given, platform)) {
      timer.end_phase("read plan, verify weights");
      return *std::move(stage);
    }
    // Shapes that were never compiled are meant to be planned on first use.
    if (!container_->has_source() ||
        std::ranges::count(container_->plans(), given, &container::StoredPlan::inputs) > 0) {
      const std::string missing = describe_missing(*container_, platform);
      const std::string cure = "run `edgewise compile` on it with " + compile_flags(platform);
      require<UnsupportedError>(
          jit() != nullptr,
          "it has no plan for {}, and the execute-only library cannot make one; {}", missing, cure);
      notify(options.on_notice, "{} has no plan for {}, so one is being made; to load at once, {}",
             name, missing, cure);
    }
  }
  if (jit() == nullptr) refuse_to_compile();
  return jit_->first_stage(shapes_of(given), platform, timer);
}

/// Times each device, with the CPU for the rest, against the CPU alone, and keeps the winner.
Stage Model::Impl::race_runtimes(const std::vector<TensorInfo>& given, PhaseTimer& timer) {
  constexpr double kRaceMs = 200;
  // A device is shared with the screen and slow to wake, so a tie goes to the CPU.
  double best_ratio = 0.9;
  ProgramMeasurer measurer(&backend, devices);
  Platform contender = platform_;
  contender.devices = {};
  Platform winner = contender;
  const Stage on_cpu = load_or_compile(given, contender, timer);
  Stage best = on_cpu;
  std::string findings;
  for (const Device* device : platform_.devices) {
    contender.devices = {device};
    findings += "; " + device->info().runtime;
    try {
      Stage stage = load_or_compile(given, contender, timer);
      require(std::ranges::count(stage.program->steps, device->info().runtime, &Step::runtime) > 0,
              "it takes too few of the nodes{}",
              stage.remainder == nullptr ? "" : " that come before a choice by data");
      const std::optional<double> ratio =
          measurer.time_ratio(*on_cpu.program, *stage.program, threading.count, kRaceMs);
      require(ratio.has_value(), "the model fails on made-up inputs");
      findings += fmt::format(" took {:.2f} times as long as cpu", *ratio);
      if (*ratio >= best_ratio) continue;
      best = std::move(stage);
      best_ratio = *ratio;
      winner = contender;
    } catch (const std::runtime_error& error) {
      findings += fmt::format(" was not timed, as {}", error.what());
    }
  }
  timer.end_phase("race runtimes");
  platform_ = winner;
  has_to_race_ = false;
  notify(options.on_notice, "runtime 'auto' chose {}{}", describe_runtimes(winner),
         findings.empty() ? ", as there is no other device" : findings);
  return best;
}

void Model::Impl::give_up(const DeviceFailure& error) {
  const std::lock_guard lock(mutex_);
  const Device* failed = find_device(platform_.devices, error.runtime());
  if (failed == nullptr) return;  // Another session has met the fault first.
  const std::string fault = fmt::format("runtime '{}' failed: {}", error.runtime(), error.what());
  require<DeviceError>(platform_.has_cpu || platform_.devices.size() > 1,
                       "{}: {}; add 'cpu' to the list to fall back on it", name, fault);
  std::erase(platform_.devices, failed);
  stages_.clear();
  fixed_.reset();
  notify(options.on_notice, "{}; going on with {}", fault, describe_runtimes(platform_));
}

void Model::Impl::tell_of_fallbacks(const Program& program) {
  constexpr size_t kMostNotices = 20;
  const auto tell = [&](const std::string& text) {
    if (told_.size() < kMostNotices && told_.insert(text).second) notify(options.on_notice, text);
  };
  std::ranges::for_each(program.fallbacks, tell);
  for (const RuntimeTarget& planned : program.target.runtimes) {
    const Device& device = *find_device(devices, planned.runtime);
    if (device.info().family == planned.family) continue;
    tell(fmt::format("the plan is for another kind of {}, {}; for more speed, compile with `{} {}`",
                     planned.runtime, planned.family, driver_of(device).family_flag,
                     device.info().family));
  }
}

}  // namespace edgewise
