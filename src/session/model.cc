#include "session/model.h"

#include "base/checksum.h"
#include "base/notice.h"
#include "base/pages.h"
#include "exec/executor.h"
#include "exec/feeds.h"
#include "exec/local_measurer.h"
#include "formats/decoder/folder.h"

namespace edgewise {
namespace {

/// For an instruction set that this processor lacks. Its steps bind, so that a session can show its
/// plan, and BoundStage refuses to run them.
class AbsentCpu final : public cpu::CpuBackend {
 public:
  using CpuBackend::CpuBackend;

  std::unique_ptr<Job> bind(const Step& /*step*/, int /*threads*/) const override {
    return std::make_unique<NoTasks>();
  }

 private:
  struct NoTasks final : Job {
    int64_t tasks() const override { return 0; }
    void run(const Call& /*call*/, int64_t /*task*/) const override {}
  };
};

/// Kernels read a container's weights in place, and count on their alignment.
Bytes aligned_if_container(Bytes file) {
  if (reinterpret_cast<uintptr_t>(file.data.get()) % kAlignment == 0 || !container::has_magic(file))
    return file;
  const std::shared_ptr<std::byte> copy = allocate_pages(static_cast<int64_t>(file.size));
  std::ranges::copy(file.span(), copy.get());
  return {copy, file.size};
}

}  // namespace

// What reads or plans a model gives its errors kinds, so the rest are about the options.
std::shared_ptr<Model::Impl> open_model(ModelSource source, const SessionOptions& options,
                                        ModelKind kind) {
  return in_context<InputError>("", [&] {
    return std::make_shared<Model::Impl>(std::move(source), options, std::vector<std::string>(),
                                         kind);
  });
}

Model::Model(const std::filesystem::path& path, const SessionOptions& options)
    : impl_(open_model({path}, options, ModelKind::kPlain)) {}

Model::Model(Bytes file, const SessionOptions& options)
    : impl_(open_model({.bytes = std::move(file)}, options, ModelKind::kPlain)) {}

Model::Impl::Impl(ModelSource source, const SessionOptions& session_options,
                  std::vector<std::string> extra_inputs, ModelKind kind)
    : name(source.bytes ? "the model in memory" : source.path.string()),
      options(session_options),
      threading(find_perf_profile(options.perf_profile), options.threads),
      isa(cpu::find_isa(options.cpu)),
      extra_inputs_(std::move(extra_inputs)),
      kind_(kind),
      source_(std::move(source)),
      platform_{&isa, nullptr, options.memory_limit, threading.count} {
  if (!options.inspect_only) require_runnable();
  require(options.memory_limit >= 0, "the memory limit must be a number of bytes, or 0 for none");
  RuntimeList list(options.runtimes);
  in_context<UnsupportedError>(name, [&] {
    open_file();
    if (container_ && options.runtimes.empty()) list = RuntimeList(container_->settings().runtimes);
  });
  platform_.precision = options.precision.value_or(settings_.precision);
  // Plans in float32 meet any precision, so they serve where no other can be made.
  if (settings_.precision == CpuPrecision::kFloat32 && platform_.precision != settings_.precision &&
      jit() == nullptr)
    platform_.precision = CpuPrecision::kFloat32;
  backend = isa.micro != nullptr ? std::make_unique<cpu::CpuBackend>(isa, platform_.precision)
                                 : std::make_unique<AbsentCpu>(isa, platform_.precision);
  platform_.cpu = backend.get();
  if (list.is_auto) require_runnable();  // It chooses by timing.
  load_timer.end_phase("open file");
  open_devices(list);
  load_timer.end_phase("start runtime");
  if (is_open(inputs)) return;

  Arguments arguments;
  for (const TensorInfo& input : inputs) append_shape(arguments, input.shape);
  const std::shared_ptr<const Stage> stage = find_stage({.arguments = arguments}, load_timer);
  if (stage->links.exit || stage->is_open()) return;
  outputs = stage->program->outputs;
  if (!platform_.devices.empty()) return;
  // Nothing will be compiled again.
  jit_.reset();
  container_.reset();
  transformed_.clear();
  file_ = {};
}

void Model::Impl::require_runnable() const {
  require<UnsupportedError>(
      isa.micro != nullptr,
      "this processor cannot run the instruction set '{}'; name another, or none", isa.name);
}

void Model::Impl::open_file() {
  const std::optional<Bytes> given = std::exchange(source_.bytes, std::nullopt);
  if (given) {
    file_ = aligned_if_container(*given);
    require<InvalidModelError>(file_.size > 0, "it is empty");
    require<InputError>(kind_ == ModelKind::kPlain || container::has_magic(file_),
                        "it is no container; compile the model's whole folder to make one");
  } else if (kind_ == ModelKind::kPlain || !is_decoder_folder(source_.path)) {
    file_ = map_model(source_.path);
  }
  if (!container::has_magic(file_)) {
    if (jit() == nullptr) refuse_to_compile();
    inputs = jit_->inputs();
    outputs = jit_->outputs();
    decoder = jit_->decoder();
    optional_inputs = jit_->optional_inputs();
    if (!optional_inputs.empty()) {
      source_ = {given ? source_.path : std::filesystem::absolute(source_.path), given};
      checksum_ = checksum(file_.span());
    }
    file_ = {};  // The compiler keeps what it needs.
    return;
  }
  container_ = std::make_shared<const container::Reader>(file_);
  const container::Reader& reader = *container_;
  watch.start(file_, [kept = container_] { kept->verify_sections(); });
  container::check_options(reader.settings(), options.as_written, options.extra_outputs);
  settings_ = reader.settings();
  if (kind_ == ModelKind::kPlain) container::refuse_decoder(settings_);
  require<InputError>(kind_ == ModelKind::kPlain || settings_.decoder != nullptr,
                      "it is no language model; compile the model's whole folder to make one");
  decoder = settings_.decoder;
  image = settings_.image;
  for (const container::StoredPlan& plan : reader.plans()) {
    if (plan.links.junction != 0 || plan.symbols != nullptr) continue;
    Arguments& arguments = stored_shapes_.emplace_back();
    for (const TensorInfo& input : plan.inputs) append_shape(arguments, input.shape);
  }
  inputs = with_shapes(reader.inputs(), options.shapes);
  outputs = reader.outputs();
}

std::shared_ptr<Model::Impl> Model::Impl::with_inputs(const std::vector<std::string>& names) {
  const std::lock_guard lock(mutex_);
  if (std::shared_ptr<Impl> known = by_extra_inputs_[names].lock()) return known;
  const auto model = std::make_shared<Impl>(source_, options, names);
  require<InvalidModelError>(model->checksum_ == checksum_,
                             "{}: the file has changed since it was opened; open it again", name);
  by_extra_inputs_[names] = model;
  return model;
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
  if (jit_ != nullptr) return jit_.get();
  jit_ = kind_ == ModelKind::kDecoder ? open_decoder_jit(source_.path, file_)
                                      : open_jit(source_.path, file_, options, extra_inputs_);
  return jit_.get();
}

void Model::Impl::refuse_to_compile() const {
  fail<UnsupportedError>(
      "the execute-only library runs nothing but the plans of a container; make one with "
      "`edgewise compile` and {}{}",
      compile_flags(platform_, settings_.precision),
      container_ ? " for these shapes, or link the full library" : "");
}

/// For the execute-only library, where the container has plans for this platform.
void Model::Impl::refuse_request(const StageRequest& request) const {
  require<UnsupportedError>(request.refusal.empty(),
                            "{}; the execute-only library cannot plan for these sizes alone",
                            request.refusal);
  for (const container::StoredPlan& plan : container_->plans()) {
    StageMatcher matcher;
    if (plan.links.junction != request.junction()) continue;
    matcher.admits(plan.links, plan.symbols.get(), request.arguments);
    const Guard* guard = matcher.broken_guard();
    if (guard == nullptr) continue;
    const std::string who = guard->origin.empty() ? "the model" : "node '" + guard->origin + "'";
    require<InputError>(guard->kind != Guard::Kind::kZero, "the sizes of the inputs do not fit {}",
                        who);
    fail<UnsupportedError>(
        "it has no plan for the sizes that {} gets in this run, and the execute-only library "
        "cannot "
        "make one; if the model takes them, compile it with a --shape near them",
        who);
  }
  require<UnsupportedError>(
      request.before == nullptr,
      "it has no plan for what follows from the values of these inputs, and the execute-only "
      "library cannot make one; link the full library");
  refuse_to_compile();
}

bool Model::Impl::stores_fixed_stage(std::span<const int64_t> arguments) const {
  return std::ranges::any_of(stored_shapes_, [&](const Arguments& stored) {
    return std::ranges::equal(stored, arguments);
  });
}

void Model::Impl::check_memory(const Program& program) const {
  const int64_t limit = options.memory_limit > 0 ? options.memory_limit : settings_.memory_limit;
  if (limit == 0) return;
  validate(program);
  const int64_t bytes =
      working_bytes(program, platform_.cpu, options.memory_limit > 0 ? threading.count : 1);
  require<UnsupportedError>(
      bytes <= limit, "it needs {} bytes of working memory, but the limit is {}", bytes, limit);
}

std::shared_ptr<const Stage> Model::Impl::find_stage(const StageRequest& request,
                                                     PhaseTimer& timer) {
  if (request.before == nullptr) {
    check_shapes(inputs, settings_.ranges, with_arguments(inputs, request.arguments));
  }
  const std::lock_guard lock(mutex_);
  const bool wants_fixed = request.before == nullptr && stores_fixed_stage(request.arguments);
  std::erase_if(stages_, [](const auto& stage) { return stage.expired(); });
  for (const std::weak_ptr<const Stage>& known : stages_) {
    std::shared_ptr<const Stage> stage = known.lock();
    if (stage == nullptr || (wants_fixed && stage->is_open())) continue;
    if (serves(stage->links, stage->program->symbols.get(), request)) return stage;
  }
  tell_of_recompiling(request);
  // All that is left without a kind is a stored plan that fails its checks.
  const auto stage = std::make_shared<const Stage>(in_context<InvalidModelError>(name, [&] {
    return has_to_race_ ? race_runtimes(request, timer)
                        : load_or_compile(request, platform_, timer);
  }));
  tell_of_fallbacks(*stage->program);
  remember(stage);
  return stage;
}

void Model::Impl::remember(const std::shared_ptr<const Stage>& stage) {
  constexpr size_t kMostKept = 16;
  stages_.push_back(stage);
  if (stage->is_open() || (stage->links.junction == 0 && !is_open(inputs))) kept_.push_back(stage);
  if (kept_.size() > kMostKept) kept_.pop_front();
}

/// Says so once a node has made several sizes need plans of their own.
void Model::Impl::tell_of_recompiling(const StageRequest& request) {
  constexpr int kMany = 4;
  std::map<std::string, int> refusals;
  for (const std::shared_ptr<const Stage>& stage : kept_) {
    StageMatcher matcher;
    if (stage->links.junction != request.junction()) continue;
    matcher.admits(stage->links, stage->program->symbols.get(), request.arguments);
    const Guard* guard = matcher.broken_guard();
    if (guard == nullptr || guard->kind != Guard::Kind::kFixed ||
        ++refusals[guard->origin] != kMany) {
      continue;
    }
    const std::string text =
        fmt::format("{} needs a fixed size, so {} is compiled again for each new one",
                    guard->origin.empty() ? "a node" : "node '" + guard->origin + "'", name);
    if (told_.insert(text).second) notify(options.on_notice, text);
  }
}

Stage Model::Impl::load_or_compile(const StageRequest& request, const Platform& platform,
                                   PhaseTimer& timer) {
  const bool follows_stored = request.before != nullptr && request.before->remainder == nullptr;
  if (container_ && (follows_stored || (request.before == nullptr && uses_stored_stages_))) {
    if (std::optional<Stage> stage =
            find_stored_plan(*container_, request, platform, transformed_)) {
      timer.end_phase("read plan, verify weights");
      return *std::move(stage);
    }
    // Sizes that no plan takes are meant to be planned on first use.
    const auto is_for_others = [&](const container::StoredPlan& plan) {
      return serves(plan.links, plan.symbols.get(), request);
    };
    if (!container_->has_source() || std::ranges::any_of(container_->plans(), is_for_others)) {
      const std::string missing = describe_missing(*container_, platform);
      const std::string cure =
          "run `edgewise compile` on it with " + compile_flags(platform, settings_.precision);
      require<UnsupportedError>(
          jit() != nullptr,
          "it has no plan for {}, and the execute-only library cannot make one; {}", missing, cure);
      notify(options.on_notice, "{} has no plan for {}, so one is being made; to load at once, {}",
             name, missing, cure);
    }
  }
  if (jit() == nullptr) refuse_request(request);
  if (follows_stored) {
    uses_stored_stages_ = false;
    stages_.clear();
    kept_.clear();
    throw StoredStagesEnded{};
  }
  return jit_->compile(request, platform, timer);
}

/// Times each device, with the CPU for the rest, against the CPU alone, and keeps the winner.
Stage Model::Impl::race_runtimes(const StageRequest& request, PhaseTimer& timer) {
  constexpr double kRaceMs = 200;
  // A device is shared with the screen and slow to wake, so a tie goes to the CPU.
  double best_ratio = 0.9;
  ProgramMeasurer measurer(platform_.cpu, devices);
  Platform contender = platform_;
  contender.devices = {};
  Platform winner = contender;
  const Stage on_cpu = load_or_compile(request, contender, timer);
  Stage best = on_cpu;
  std::string findings;
  for (const Device* device : platform_.devices) {
    contender.devices = {device};
    findings += "; " + device->info().runtime;
    try {
      Stage stage = load_or_compile(request, contender, timer);
      require(std::ranges::count(stage.program->steps, device->info().runtime, &Step::runtime) > 0,
              "it takes too few of the nodes{}",
              !stage.links.exit ? "" : " that come before a choice by data");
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
  kept_.clear();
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
