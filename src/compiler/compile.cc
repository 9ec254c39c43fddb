#include "edgewise/compile.h"

#include "backends/cpu/backend.h"
#include "backends/registry.h"
#include "base/notice.h"
#include "compiler/decoder_file.h"
#include "compiler/junctions.h"
#include "compiler/planning.h"
#include "compiler/profile_guide.h"
#include "edgewise/generator.h"
#include "edgewise/image.h"
#include "exec/feeds.h"

namespace edgewise {
namespace {

bool moves_channels(const TensorLayouts& layouts) {
  return std::ranges::count(layouts, TensorLayout::kNhwc, &TensorLayouts::value_type::second) > 0;
}

std::string family_in(const CompileOptions& options, const Driver& driver) {
  return driver.family_option != nullptr ? options.*driver.family_option : "";
}

/// Null unless the machine has one, of the family that `options` name if they name any.
std::unique_ptr<Device> device_of(const TargetMachine& machine, const Driver& driver,
                                  const CompileOptions& options) {
  std::unique_ptr<Device> device = machine.open_device(driver, options.tune);
  const std::string family = family_in(options, driver);
  return device && (family.empty() || device->info().family == family) ? std::move(device)
                                                                       : nullptr;
}

/// Makes the plans of one container: for each set of shapes, instruction set and list of runtimes.
class Compilation {
 public:
  Compilation(const TargetMachine& machine, const CompileOptions& options)
      : machine_(machine), options_(options) {
    require(options.memory_limit >= 0, "the memory limit must be a number of bytes, or 0 for none");
    require(options.more_shapes.empty() ||
                !(moves_channels(options.input_layouts) || moves_channels(options.output_layouts)),
            "a container with several sets of shapes keeps the model's own layouts");
    require(options.more_shapes.empty() || options.ranges.empty(),
            "give either ranges or several sets of shapes");
    require(!options.tune || options.profile.empty(),
            "tuning and a profile are two sources of times; give only one");
    require(options.tune_seconds > 0, "the time for tuning must be more than 0 seconds");
    if (!options.profile.empty()) profile_.emplace(options);
    for (const std::string& name : options.cpus) add_new(isas_, {&cpu::find_isa(name)});
    if (isas_.empty()) isas_ = {&cpu::find_isa(profile_ ? profile_->cpu() : "")};
  }

  void plan(const ModelFile& file) {
    settings_ = file.settings();
    settings_.prefer_size = options_.prefer == Preference::kSize;
    if (options_.precision) settings_.precision = *options_.precision;
    settings_.image = overridden(settings_.image, options_.image);
    if (options_.memory_limit > 0) settings_.memory_limit = options_.memory_limit;
    if (!options_.runtimes.empty()) settings_.runtimes = RuntimeList(options_.runtimes).names();
    list_runtimes(RuntimeList(settings_.runtimes));

    const std::vector<Shapes> sets = shape_sets(file);
    settings_.ranges = sets.size() == 1 ? open_ranges(file, sets[0]) : Ranges();
    std::vector<ImportedStage> stages;
    Junctions junctions(1);
    for (const Shapes& shapes : sets) {
      Exploration found = explore(file, shapes, settings_.ranges, junctions);
      for (const std::string& asker : found.dead_ends) {
        notify(
            options_.on_notice,
            "{} depends on the values of the inputs in a way that cannot be planned ahead, so the "
            "rest is planned when it runs, which the execute-only library cannot do",
            asker);
      }
      std::ranges::move(found.stages, std::back_inserter(stages));
    }
    seconds_per_plan_ =
        options_.tune_seconds / static_cast<double>(stages.size() * isas_.size() * lists_.size());
    const bool is_one_graph =
        stages.size() == 1 && !stages[0].links.exit && settings_.ranges.empty();
    for (ImportedStage& stage : stages) {
      model_ = std::move(stage);
      add_plans();
    }
    settings_.fingerprint = model_.fingerprint;
    if (is_one_graph) return;
    tell_of_fixed_sizes();
    source_ = {sets.size() == 1 ? plans_[0].program.inputs : file.inputs(), file.outputs(),
               fingerprints_, file.files()};
    for (TensorInfo& input : source_->inputs) {
      const auto ranges = settings_.ranges.find(input.name);
      for (size_t axis = 0; ranges != settings_.ranges.end() && axis < input.shape.size(); ++axis) {
        if (ranges->second[axis].least < ranges->second[axis].most) input.shape[axis] = kDynamic;
      }
    }
    // Each stage has a graph of its own, so ids no longer tell constants apart.
    for (Plan& plan : plans_) {
      for (WeightRecipe& recipe : plan.recipes) recipe.value = -1;
    }
  }

  void write(const std::filesystem::path& output) const {
    source_ ? container::write(output, Graph(), plans_, settings_, &*source_)
            : container::write(output, model_.graph, plans_, settings_);
  }

 private:
  /// Runtimes that a session may be left with, beside the CPU.
  struct Runtimes {
    std::vector<const Runtime*> all;
    /// Those of them that are here, and can be timed.
    std::vector<const Device*> devices;
  };

  void tell_of_fixed_sizes() const {
    const Program& first = plans_[0].program;
    if (first.symbols == nullptr) return;
    const std::vector<Guard>& guards = first.symbols->guards();
    const auto guard = std::ranges::find(guards, Guard::Kind::kFixed, &Guard::kind);
    if (guard == guards.end()) return;
    notify(options_.on_notice,
           "node '{}' needs a fixed size, so other sizes are planned when they run, which the "
           "execute-only library cannot do; give the sizes that you need with --shape",
           guard->origin);
  }

  /// Lists every subset of `list` that a session may find, the fullest first.
  void list_runtimes(const RuntimeList& list) {
    has_cpu_ = list.has_cpu;
    is_auto_ = list.is_auto;
    for (const Driver& driver : drivers()) {
      const std::string family = family_in(options_, driver);
      require(family.empty() || std::ranges::count(list.drivers, &driver) > 0,
              "'{}' is named for the runtime '{}'; list that runtime too", family, driver.name);
    }
    for (const Driver* driver : list.drivers) {
      const Device* device = devices_.emplace_back(device_of(machine_, *driver, options_)).get();
      const bool is_real = device != nullptr && is_worth_timing(*device);
      const std::string named = family_in(options_, *driver);
      // A plan for a guessed family would serve few devices.
      if (list.is_auto && !is_real && named.empty() && !driver->runs_any_family) continue;
      runtimes_.push_back(
          make_runtime(driver->name, device != nullptr ? device->info().family : named, device));
      if (options_.tune && !is_real) {
        notify(options_.on_notice, "{} has no such {}, so its plan is not tuned",
               machine_.mention("machine"), driver->name);
      }
      // With 'auto', a session races each of them alone.
      for (size_t i = 0, count = list.is_auto ? 1 : lists_.size(); i < count; ++i) {
        lists_.push_back(lists_[i]);
        lists_.back().all.push_back(runtimes_.back().get());
        if (is_real) lists_.back().devices.push_back(device);
      }
    }
    if (!has_cpu_) lists_.erase(lists_.begin());
    std::ranges::stable_sort(lists_, std::greater<>(),
                             [](const Runtimes& each) { return each.all.size(); });
  }

  std::vector<Shapes> shape_sets(const ModelFile& file) const {
    if (options_.shapes.empty() && options_.more_shapes.empty() && options_.ranges.empty() &&
        !file.compiled_shapes().empty()) {
      return file.compiled_shapes();
    }
    require(options_.more_shapes.empty() || file.onnx_model() != nullptr,
            "it was compiled for one set of shapes; give the .onnx model");
    std::vector<Shapes> sets = {profile_ ? profile_->shapes_for(file) : options_.shapes};
    add_new(sets, options_.more_shapes);
    return sets;
  }

  /// For each input that `shapes` leaves open.
  Ranges open_ranges(const ModelFile& file, const Shapes& shapes) const {
    Ranges open;
    const std::vector<TensorInfo> inputs = file.inputs(shapes);
    for (const auto& [name, ranges] : options_.ranges) {
      const auto input = std::ranges::find(inputs, name, &TensorInfo::name);
      require(input != inputs.end(), "a range is given for '{}', which is not an input", name);
      const std::vector<SizeRange> widest = file.ranges(*input, ranges.size());
      const auto holds = [](const SizeRange& outer, const SizeRange& inner) {
        return outer.least <= inner.least && inner.least <= inner.most && inner.most <= outer.most;
      };
      require(std::ranges::equal(widest, ranges, holds),
              "input '{}' must have shape {}, but was given {}", name, to_string(widest),
              to_string(ranges));
      if (is_open(*input)) open[name] = ranges;
    }
    for (const TensorInfo& input : inputs) {
      if (!is_open(input) || open.contains(input.name)) continue;
      require(file.states_rank(input) || file.settings().ranges.contains(input.name),
              "the model does not say how many dimensions input '{}' has; give them with --shape "
              "(shapes= in Python)",
              input.name);
      open[input.name] = file.ranges(input, 0);
    }
    require(open.empty() || (options_.input_layouts.empty() && options_.output_layouts.empty()),
            "a container with open dimensions keeps the model's own layouts; fix them with --shape "
            "(shapes= in Python)");
    return open;
  }

  /// Whether those runtimes can take the latest stage. Throws if the model's inputs are to blame.
  bool can_plan_for(const Runtimes& runtimes) const {
    for (const Driver& driver : drivers()) {
      const auto is_its = [&](const Runtime* each) {
        return each->target().runtime == driver.name;
      };
      if (model_.graph.symbols == nullptr || driver.runs_open_sizes ||
          std::ranges::none_of(runtimes.all, is_its)) {
        continue;
      }
      require(model_.links.junction != 0 || is_auto_,
              "the runtime '{}' needs fixed dimensions; give them with --shape (shapes= in Python)",
              driver.name);
      return false;
    }
    return true;
  }

  void add_plans() {
    std::vector<const cpu::Isa*> isas;
    const CpuPrecision used = settings_.prefer_size ? CpuPrecision::kFloat32 : settings_.precision;
    for (const cpu::Isa* isa : isas_) add_new(isas, {&least_isa(model_.graph, *isa, used)});
    const bool are_first = plans_.empty();
    for (const cpu::Isa* isa : isas) {
      const cpu::CpuBackend backend(*isa, settings_.precision);
      for (const Runtimes& runtimes : lists_) {
        if (!can_plan_for(runtimes)) continue;
        const Platform platform{
            isa,      &backend,           settings_.memory_limit, 1, runtimes.devices,
            has_cpu_, settings_.precision};
        try {
          plans_.push_back(plan_within_limit(model_.graph, platform, [&](const Graph& graph) {
            return plan_for(graph, platform, runtimes.all);
          }));
          plans_.back().links = model_.links;
          fingerprints_.push_back(model_.fingerprint);
        } catch (const Error& error) {
          // Without the CPU, what is left of the list need not be able to take every node.
          if (has_cpu_ || &runtimes == lists_.data()) throw;
          notify(options_.on_notice, "a plan to fall back to is left out: {}", error.what());
        }
      }
    }
    if (!are_first) return;
    for (const std::string& text : plans_[0].program.fallbacks) notify(options_.on_notice, text);
    tell_of_slow_parts(model_.graph, plans_[0].program, settings_.as_written, options_.on_notice);
  }

  Plan plan_for(const Graph& graph, const Platform& platform,
                std::span<const Runtime* const> runtimes) const {
    PlanOptions options{settings_.as_written, settings_.prefer_size};
    if (runtimes.empty()) options.reprice = cpu_prices(platform.cpu->target());
    const auto make = [&](const PlanOptions& each) {
      return make_plan(graph, runtimes, *platform.cpu, has_cpu_, each);
    };
    const bool can_be_timed =
        runtimes.empty() ? machine_.runs(*platform.isa) : !platform.devices.empty();
    if (options_.tune && !can_be_timed && runtimes.empty()) {
      notify(options_.on_notice, "{} cannot run {}, so that plan is not tuned",
             machine_.mention("processor"), platform.isa->name);
    }
    if (!options_.tune || !can_be_timed) return make(options);
    try {
      return tune_with_cache(make, options, machine_, platform, model_.fingerprint,
                             seconds_per_plan_, options_);
    } catch (const DeviceFailure& error) {
      fail<DeviceError>("runtime '{}' failed: {}; compile without tuning", error.runtime(),
                        error.what());
    }
  }

  /// Plans for further shapes keep the packed weights of the first, so that they share them.
  Repricing cpu_prices(const Target& target) const {
    const auto earlier =
        std::ranges::find(plans_, target, [](const Plan& plan) { return plan.program.target; });
    if (earlier != plans_.end()) return same_packing_as(earlier->program);
    return profile_ && model_.links.junction == 0 ? profile_->prices(model_, target) : nullptr;
  }

  const TargetMachine& machine_;
  const CompileOptions& options_;
  std::optional<ProfileGuide> profile_;
  std::vector<const cpu::Isa*> isas_;
  std::vector<std::unique_ptr<Device>> devices_;
  std::vector<std::unique_ptr<Runtime>> runtimes_;
  std::vector<Runtimes> lists_{1};
  bool has_cpu_ = true;
  bool is_auto_ = false;
  double seconds_per_plan_ = 0;
  ImportedStage model_;  ///< The latest.
  container::Settings settings_;
  std::vector<Plan> plans_;
  std::vector<uint64_t> fingerprints_;  ///< Of each plan.
  std::optional<container::Source> source_;
};

}  // namespace

void compile(const std::filesystem::path& model, const std::filesystem::path& output,
             const CompileOptions& options) {
  compile_for(TargetMachine(), model, output, options);
}

void compile_for(const TargetMachine& machine, const std::filesystem::path& model,
                 const std::filesystem::path& output, const CompileOptions& options) {
  if (is_language_model(model)) return compile_decoder(model, output, options);
  Compilation compilation =
      in_context<InputError>("", [&] { return Compilation(machine, options); });
  const ModelFile file = in_context(model.string(), [&] {
    return ModelFile(model, {options.input_layouts, options.output_layouts, options.as_written,
                             options.extra_outputs});
  });
  FileGuard files;
  files.reads_model(model, file.weight_files());
  files.reads(profile_file(options.profile), "the profile");
  files.writes(output, FileFormat::kContainer);
  if (options.tune) files.writes(options.tune_cache, FileFormat::kJson);
  // Importing and planning give their errors kinds, so the rest are about the options.
  in_context<InputError>(model.string(), [&] { compilation.plan(file); });
  compilation.write(output);
}

}  // namespace edgewise
