#include "session/model.h"

#include "exec/timing.h"
#include "session/arguments.h"
#include "session/cache_folder.h"
#include "session/map_model.h"
#include "session/notice.h"

namespace edgewise {
namespace {

const cpu::Isa& runnable_isa(std::string_view name) {
  const cpu::Isa& isa = cpu::find_isa(name);
  require(isa.micro != nullptr,
          "this processor cannot run the instruction set '{}'; name another, or none", isa.name);
  return isa;
}

}  // namespace

Model::Model(const std::filesystem::path& path, const SessionOptions& options)
    : impl_(std::make_shared<Impl>(path, options)) {}

Model::Impl::Impl(const std::filesystem::path& path, const SessionOptions& options)
    : path_(path),
      name_(path.string()),
      options_(options),
      threading_(find_perf_profile(options.perf_profile), options.threads),
      isa_(runnable_isa(options.cpu)),
      backend_(isa_) {
  require(options.memory_limit >= 0, "the memory limit must be a number of bytes, or 0 for none");
  RuntimeList list(options.runtimes);
  in_context(name_, [&] {
    open_file();
    if (stored_ && options.runtimes.empty()) list = RuntimeList(stored_->settings().runtimes);
  });
  phases_.book("open file");
  open_devices(list);
  phases_.book("start runtime");
  in_context(name_, [&] { describe_ports(); });
  phases_.book("open file");
  if (is_dynamic_) return;

  const Stage& stage = *first_stage(shapes_of(inputs_), phases_);  // `fixed_` holds it.
  if (stage.remainder != nullptr) return;
  if (stored_ && !stored_->source()) {
    in_context(name_, [&] { check_shapes(stage.program->inputs, options.shapes); });
  }
  inputs_ = stage.program->inputs;
  outputs_ = stage.program->outputs;
  if (!lineup_.devices.empty()) return;
  // Nothing will be planned again.
  planner_.reset();
  stored_.reset();
  file_ = {};
}

void Model::Impl::open_file() {
  file_ = map_model(path_);
  if (!container::has_magic(file_)) return;
  image_ = stored_.emplace(file_, backend_).settings().image;
  watch_.emplace(file_, [reader = stored_->reader()] { reader.verify_sections(); });
  require(!options_.as_written || stored_->settings().as_written,
          "the layouts and the spelling of a container are settled; give the .onnx model");
  require(options_.extra_outputs.empty(),
          "the outputs of a container are settled; compile the .onnx model with --extra-output");
}

void Model::Impl::open_devices(const RuntimeList& list) {
  const DeviceOptions device_options{
      find_perf_profile(options_.perf_profile), options_.gpu_precision,
      options_.cache_dir.empty() ? cache_folder() : options_.cache_dir, options_.profile,
      [handler = options_.on_notice](std::string_view text) { notify(handler, text); }};
  std::vector<std::string> absences;
  for (const std::string& runtime : list.devices) {
    try {
      std::unique_ptr<Device> device = open_device(runtime, device_options);
      if (list.is_auto && !is_worth_timing(*device)) continue;
      all_devices_.push_back(owned_devices_.emplace_back(std::move(device)).get());
    } catch (const Error& error) {
      absences.push_back(fmt::format("runtime '{}' is not available: {}", runtime, error.what()));
    }
  }
  lineup_ = {all_devices_, list.has_cpu};
  has_to_race_ = list.is_auto;
  if (all_devices_.empty() && !list.has_cpu) {
    std::string reasons;
    for (const std::string& absence : absences) reasons += "\n  " + absence;
    fail("none of the listed runtimes is available; add 'cpu' to the list:{}", reasons);
  }
  for (const std::string& absence : absences) {
    if (!list.is_auto) notify(options_.on_notice, absence);
  }
}

void Model::Impl::describe_ports() {
  if (!stored_) {
    inputs_ = planner().inputs();
    outputs_ = planner().outputs();
    is_dynamic_ = planner().is_dynamic();
  } else if (const std::optional<container::Source>& source = stored_->source()) {
    check_shapes(source->inputs, options_.shapes);
    inputs_ = source->inputs;
    outputs_ = source->outputs;
    for (const auto& [name, shape] : options_.shapes) {
      std::ranges::find(inputs_, name, &TensorInfo::name)->shape = shape;
    }
    is_dynamic_ = std::ranges::any_of(inputs_, is_open);
  }
}

bool Model::Impl::can_plan() {
  if (planner_ == nullptr) {
    planner_ = open_planner(path_, file_, options_, !lineup_.devices.empty());
    // The planner copies an ONNX file if it needs it for long.
    if (!stored_) file_ = {};
  }
  return planner_ != nullptr;
}

Planner& Model::Impl::planner() {
  require(can_plan(),
          "the execute-only library runs nothing but the plans of a container; make one with "
          "`edgewise compile` and {}{}",
          compile_flags(aim_for(lineup_)),
          stored_ && stored_->source() ? " for these shapes, or link the full library" : "");
  return *planner_;
}

Aim Model::Impl::aim_for(const Lineup& lineup) const {
  return {isa_, lineup, {options_.memory_limit, threading_.count}};
}

Stage Model::Impl::make_first_stage(const Shapes& shapes, const Lineup& lineup, Phases& phases) {
  const Aim aim = aim_for(lineup);
  if (stored_) {
    if (std::optional<Stage> stage = stored_->find(shapes, aim)) {
      phases.book("read plan, verify weights");
      return *std::move(stage);
    }
    if (stored_->has_shapes(shapes)) {
      const std::string missing = stored_->describe_missing(aim), flags = compile_flags(aim);
      require(can_plan(),
              "it has no plan for {}, and the execute-only library cannot make one; run `edgewise "
              "compile` on it with {}",
              missing, flags);
      notify(options_.on_notice,
             fmt::format("{} has no plan for {}, so one is being made; to load at once, run "
                         "`edgewise compile` on it with {}",
                         name_, missing, flags));
    }
  }
  return planner().first_stage(shapes, aim, phases);
}

/// Times each device, with the CPU for the rest, against the CPU alone, and keeps the winner.
Stage Model::Impl::race(const Shapes& shapes, Phases& phases) {
  constexpr double kRaceMs = 200;
  // A device is shared with the screen and slow to wake, so a tie goes to the CPU.
  constexpr double kMargin = 0.9;
  const Stage on_cpu = make_first_stage(shapes, {}, phases);
  Stage best = on_cpu;
  Lineup winner;
  double best_ratio = kMargin;
  std::string findings;
  for (const Device* device : lineup_.devices) {
    const Lineup lineup{{device}};
    findings += "; " + device->info().runtime;
    try {
      Stage stage = make_first_stage(shapes, lineup, phases);
      require(std::ranges::count(stage.program->steps, device->info().runtime, &Step::runtime) > 0,
              "it takes too few of the nodes{}",
              stage.remainder == nullptr ? "" : " that come before a choice by data");
      const std::optional<double> ratio = time_ratio(*on_cpu.program, *stage.program, backend_,
                                                     threading_.count, kRaceMs, lineup.devices);
      require(ratio.has_value(), "the model fails on made-up inputs");
      findings += fmt::format(" took {:.2f} times as long as cpu", *ratio);
      if (*ratio >= best_ratio) continue;
      best = std::move(stage);
      best_ratio = *ratio;
      winner = lineup;
    } catch (const std::runtime_error& error) {
      findings += fmt::format(" was not timed, as {}", error.what());
    }
  }
  phases.book("race runtimes");
  lineup_ = winner;
  has_to_race_ = false;
  notify(options_.on_notice,
         fmt::format("runtime 'auto' chose {}{}", winner.to_string(),
                     findings.empty() ? ", as there is no other device" : findings));
  return best;
}

std::shared_ptr<const Stage> Model::Impl::shared(const std::string& key,
                                                 const std::function<Stage()>& make) {
  if (std::shared_ptr<const Stage> known = stages_[key].lock()) return known;
  Stage stage = in_context(name_, make);
  stage.serial = ++serial_;
  tell_of_fallbacks(*stage.program);
  constexpr uint64_t kStagesBetweenSweeps = 64;
  if (serial_ % kStagesBetweenSweeps == 0) {
    std::erase_if(stages_, [](const auto& entry) { return entry.second.expired(); });
  }
  auto result = std::make_shared<const Stage>(std::move(stage));
  stages_[key] = result;
  return result;
}

std::shared_ptr<const Stage> Model::Impl::first_stage(const Shapes& shapes, Phases& phases) {
  const std::lock_guard lock(mutex_);
  if (fixed_ != nullptr) return fixed_;
  std::string key;
  for (const auto& [name, shape] : shapes) key += to_string(shape);
  std::shared_ptr<const Stage> stage = shared(key, [&] {
    return has_to_race_ ? race(shapes, phases) : make_first_stage(shapes, lineup_, phases);
  });
  if (!is_dynamic_) fixed_ = stage;
  return stage;
}

std::shared_ptr<const Stage> Model::Impl::next_stage(const Stage& stage, const Tensor& decision,
                                                     Phases& phases) {
  const std::lock_guard lock(mutex_);
  const std::string_view bytes(decision.data<char>(), decision.type().bytes());
  return shared(fmt::format("{} {}", stage.serial, bytes),
                [&] { return planner().next_stage(stage, decision, aim_for(lineup_), phases); });
}

void Model::Impl::give_up(const DeviceFailure& error) {
  const std::lock_guard lock(mutex_);
  Lineup rest = lineup_;
  const auto has_failed = [&](const Device* each) {
    return each->info().runtime == error.runtime();
  };
  // Another session may have met the fault first.
  if (std::erase_if(rest.devices, has_failed) == 0) return;
  require(rest.has_cpu || !rest.devices.empty(),
          "{}: runtime '{}' failed: {}; add 'cpu' to the list to fall back on it", name_,
          error.runtime(), error.what());
  lineup_ = rest;
  stages_.clear();
  fixed_.reset();
  notify(options_.on_notice, fmt::format("runtime '{}' failed: {}; going on with {}",
                                         error.runtime(), error.what(), rest.to_string()));
}

void Model::Impl::tell_of_fallbacks(const Program& program) {
  constexpr size_t kMostNotices = 20;
  const auto tell = [&](const std::string& text) {
    if (told_.size() < kMostNotices && told_.insert(text).second) notify(options_.on_notice, text);
  };
  std::ranges::for_each(program.fallbacks, tell);
  for (size_t i = 0; i < program.target.runtimes.size(); ++i) {
    const std::string& family = lineup_.devices[i]->info().family;
    if (family == program.target.runtimes[i].family) continue;
    tell(fmt::format(
        "the plan is for another kind of GPU, {}; for more speed, compile with `--gpu {}`",
        program.target.runtimes[i].family, family));
  }
}

}  // namespace edgewise
