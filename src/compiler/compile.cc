#include "edgewise/compile.h"

#include "backends/cpu/backend.h"
#include "base/checksum.h"
#include "compiler/compile_runtimes.h"
#include "compiler/file_guard.h"
#include "compiler/model_file.h"
#include "compiler/tuning.h"
#include "formats/timings/profile_json.h"
#include "plan/profile_prices.h"
#include "plan/same_packing.h"
#include "session/arguments.h"
#include "session/map_model.h"
#include "session/notice.h"

namespace edgewise {
namespace {

bool moves_channels(const TensorLayouts& layouts) {
  return std::ranges::count(layouts, TensorLayout::kNhwc, &TensorLayouts::value_type::second) > 0;
}

class Compilation {
 public:
  explicit Compilation(const CompileOptions& options) : options_(options) {
    require(options.memory_limit >= 0, "the memory limit must be a number of bytes, or 0 for none");
    require(options.more_shapes.empty() ||
                !(moves_channels(options.input_layouts) || moves_channels(options.output_layouts)),
            "a container with several sets of shapes keeps the model's own layouts");
    require(!options.tune || options.profile.empty(),
            "tuning and a profile are two sources of times; give only one");
    require(options.tune_seconds > 0, "the time for tuning must be more than 0 seconds");
    if (!options.profile.empty()) profile_ = read_profile(options.profile);
    for (const std::string& name : options.cpus) add_new(isas_, {&cpu::find_isa(name)});
    if (isas_.empty()) isas_ = {&cpu::find_isa(profile_ ? profile_->plans[0].plan.cpu : "")};
  }

  void plan(const ModelFile& file) {
    settings_ = file.settings();
    settings_.prefer_size = options_.prefer == Preference::kSize;
    if (options_.image != ImageSettings{}) settings_.image = options_.image;
    if (options_.memory_limit > 0) settings_.memory_limit = options_.memory_limit;
    if (!options_.runtimes.empty()) settings_.runtimes = RuntimeList(options_.runtimes).names();
    const CompileRuntimes runtimes(RuntimeList(settings_.runtimes), options_);

    const std::vector<Shapes> sets = shape_sets(file);
    bool needs_source = sets.size() > 1;
    timed_plans_ = static_cast<double>(sets.size() * isas_.size() * runtimes.choices().size());
    for (const Shapes& shapes : sets) {
      Phases phases;
      ModelStage first = file.first_stage(shapes, phases);
      model_ = std::move(first.model);
      if (first.stage.remainder == nullptr) {
        add_plans(runtimes);
        continue;
      }
      needs_source = true;
      notify(options_.on_notice,
             fmt::format("{} depends on the values of the inputs, so the model is planned when it "
                         "runs, which the execute-only library cannot do",
                         first.stage.asker));
    }
    settings_.fingerprint = model_.fingerprint;
    if (needs_source) describe_source(file, sets);
  }

  void write(const std::filesystem::path& output, const ModelFile& file) const {
    source_ ? container::write(output, *source_, file.files(), plans_, settings_)
            : container::write(output, model_.graph, plans_, settings_);
  }

 private:
  std::vector<Shapes> shape_sets(const ModelFile& file) const {
    if (options_.shapes.empty() && options_.more_shapes.empty() &&
        !file.compiled_shapes().empty()) {
      return file.compiled_shapes();
    }
    require(options_.more_shapes.empty() || file.container() == nullptr,
            "it was compiled for one set of shapes; give the .onnx model");
    std::vector<Shapes> sets = {shapes_for(file)};
    add_new(sets, options_.more_shapes);
    return sets;
  }

  void add_plans(const CompileRuntimes& runtimes) {
    std::vector<const cpu::Isa*> isas;
    for (const cpu::Isa* isa : isas_) add_new(isas, {&model_.least_isa(*isa)});
    const size_t first = plans_.size();
    for (const cpu::Isa* isa : isas) {
      for (const CompileRuntimes::Choice& choice : runtimes.choices()) {
        const auto make = [&](const Graph& graph) {
          return choice.runtimes.empty() ? plan_for_cpu(graph, *isa)
                                         : plan_for(choice, runtimes.has_cpu(), graph, *isa);
        };
        try {
          plans_.push_back(plan_within({settings_.memory_limit}, model_.graph, *isa, make));
        } catch (const Error& error) {
          // Without the CPU, what is left of the list need not be able to take every node.
          if (runtimes.has_cpu() || &choice == runtimes.choices().data()) throw;
          notify(options_.on_notice,
                 fmt::format("a plan to fall back to is left out: {}", error.what()));
          continue;
        }
        fingerprints_.push_back(model_.fingerprint);
      }
    }
    if (first > 0) return;
    for (const std::string& text : plans_[0].program.fallbacks) notify(options_.on_notice, text);
    tell_of_slow_steps(plans_[0].program, options_.on_notice);
    if (!settings_.as_written) tell_of_float_products(model_.graph, options_.on_notice);
  }

  void describe_source(const ModelFile& file, std::span<const Shapes> sets) {
    source_ = {
        sets.size() == 1 ? describe(model_.graph, model_.graph.inputs) : file.declared_inputs(),
        file.declared_outputs(), fingerprints_};
    // Each set has a graph of its own, so ids no longer tell constants apart.
    for (Plan& plan : plans_) {
      for (WeightRecipe& recipe : plan.recipes) recipe.value = -1;
    }
  }

  /// Those of the options, then the profile's for the inputs that are still open.
  Shapes shapes_for(const ModelFile& file) const {
    Shapes shapes = options_.shapes;
    if (!profile_ || !file.is_dynamic()) return shapes;
    const std::vector<TensorInfo>& seen = profile_->plans[0].plan.inputs;
    for (const TensorInfo& input : file.declared_inputs()) {
      if (!is_open(input)) continue;
      const auto match = std::ranges::find(seen, input.name, &TensorInfo::name);
      if (match == seen.end()) refuse_profile();
      Shape shape(match->shape);
      const auto layout = options_.input_layouts.find(input.name);
      if (layout != options_.input_layouts.end() && layout->second == TensorLayout::kNhwc &&
          shape.size() > 2) {
        shape = permuted(shape, inverse_permutation(channels_last_order(shape.size())));
      }
      shapes.emplace(input.name, to_ints(shape));
      if (profile_->plans.size() == 1) continue;
      notify(options_.on_notice,
             fmt::format("the profile saw {} sets of shapes; input '{}' gets the most used, {}",
                         profile_->plans.size(), input.name, to_string(shape)));
    }
    return shapes;
  }

  [[noreturn]] void refuse_profile() const {
    fail(
        "the profile {} is of another model ({}) or of other input shapes; profile this one with "
        "`edgewise run --profile`",
        options_.profile.string(), profile_->model);
  }

  Repricing profile_prices(const Target& target) const {
    const auto runs =
        std::ranges::find(profile_->plans, to_hex(model_.fingerprint),
                          [](const PlanProfile& each) { return each.plan.fingerprint; });
    if (runs == profile_->plans.end()) refuse_profile();
    if (Target{runs->plan.cpu, runs->plan.kernel_set} == target) return prices_from(*runs);
    notify(options_.on_notice, fmt::format("the profile {} timed other kernels than this release's "
                                           "for {}, so its times are not used for them",
                                           options_.profile.string(), target.cpu));
    return nullptr;
  }

  /// The options, with one plan's share of the time for tuning.
  CompileOptions share() const {
    CompileOptions options = options_;
    options.tune_seconds /= timed_plans_;
    return options;
  }

  Plan plan_for_cpu(const Graph& graph, const cpu::Isa& isa) const {
    const cpu::CpuBackend backend(isa);
    PlanOptions plan_options{settings_.as_written, settings_.prefer_size};
    const auto earlier = std::ranges::find(plans_, backend.target(),
                                           [](const Plan& plan) { return plan.program.target; });
    if (earlier != plans_.end()) {
      plan_options.reprice = same_packing_as(earlier->program);
    } else if (profile_) {
      plan_options.reprice = profile_prices(backend.target());
    }
    if (options_.tune && isa.micro != nullptr) {
      return tune_with_cache(graph, model_.fingerprint, backend, plan_options, share());
    }
    if (options_.tune) {
      notify(options_.on_notice,
             fmt::format("this processor cannot run {}, so that plan is not tuned", isa.name));
    }
    return make_plan(graph, backend, plan_options);
  }

  Plan plan_for(const CompileRuntimes::Choice& choice, bool has_cpu, const Graph& graph,
                const cpu::Isa& isa) const {
    const cpu::CpuBackend backend(isa);
    const bool runs_here = isa.micro != nullptr && choice.devices.size() == choice.runtimes.size();
    const auto make = [&](Tuning* tuning) {
      return make_plan(graph, choice.runtimes, backend, has_cpu,
                       {settings_.as_written, settings_.prefer_size, nullptr, tuning});
    };
    if (!options_.tune || choice.devices.empty()) return make(nullptr);
    try {
      return tune_devices_with_cache(model_.fingerprint, choice.devices,
                                     runs_here ? &backend : nullptr, share(), make);
    } catch (const DeviceFailure& error) {
      fail("runtime '{}' failed: {}; compile without tuning", error.runtime(), error.what());
    }
  }

  const CompileOptions& options_;
  std::optional<Profile> profile_;
  std::vector<const cpu::Isa*> isas_;
  ModelGraph model_;  ///< For the latest set of shapes.
  container::Settings settings_;
  std::vector<Plan> plans_;
  std::vector<uint64_t> fingerprints_;  ///< Of each plan.
  std::optional<container::Source> source_;
  double timed_plans_ = 1;
};

}  // namespace

void compile(const std::filesystem::path& model, const std::filesystem::path& output,
             const CompileOptions& options) {
  Compilation compilation(options);
  const ModelFile file = in_context(model.string(), [&] {
    return ModelFile(
        model, map_model(model),
        {options.more_shapes.empty() ? options.shapes : Shapes(), options.input_layouts,
         options.output_layouts, options.as_written, options.extra_outputs});
  });
  FileGuard files;
  files.reads_model(model, weight_files(file));
  files.reads(profile_file(options.profile), "the profile");
  files.writes(output, FileFormat::kContainer);
  if (options.tune) files.writes(options.tune_cache, FileFormat::kJson);
  in_context(model.string(), [&] { compilation.plan(file); });
  compilation.write(output, file);
}

}  // namespace edgewise
