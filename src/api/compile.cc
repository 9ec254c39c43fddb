#include "edgewise/compile.h"

#include "api/model_file.h"
#include "api/notice.h"
#include "api/tuning.h"
#include "backends/cpu/backend.h"
#include "base/checksum.h"
#include "formats/timings/profile_json.h"
#include "plan/profile_prices.h"

namespace edgewise {
namespace {

class Compilation {
 public:
  explicit Compilation(const CompileOptions& options) : options_(options) {
    require(!options.tune || options.profile.empty(),
            "tuning and a profile are two sources of times; give only one");
    require(options.tune_seconds > 0, "the time for tuning must be more than 0 seconds");
    if (!options.profile.empty()) profile_ = read_profile(options.profile);
    for (const std::string& name : options.cpus) add_new(isas_, {&cpu::find_isa(name)});
    if (isas_.empty()) isas_ = {&cpu::find_isa(profile_ ? profile_->plans[0].plan.cpu : "")};
  }

  void plan(const ModelFile& file) {
    Phases phases;
    model_ = file.graph(shapes_for(file), phases);
    settings_ = file.settings();
    settings_.fingerprint = model_.fingerprint;
    settings_.prefer_size = options_.prefer == Preference::kSize;
    if (options_.image != ImageSettings{}) settings_.image = options_.image;
    for (const cpu::Isa* isa : std::exchange(isas_, {})) add_new(isas_, {&model_.least_isa(*isa)});
    for (const cpu::Isa* isa : isas_) plans_.push_back(plan_for(*isa));
    tell_of_slow_steps(plans_[0].program, options_.on_notice);
    if (!settings_.as_written) tell_of_float_products(model_.graph, options_.on_notice);
  }

  void write(const std::filesystem::path& output) const {
    container::write(output, model_.graph, plans_, settings_);
  }

 private:
  /// Those of the options, then the profile's for the inputs that are still open.
  Shapes shapes_for(const ModelFile& file) const {
    Shapes shapes = options_.shapes;
    if (!profile_ || !file.is_dynamic()) return shapes;
    const std::vector<TensorInfo>& seen = profile_->plans[0].plan.inputs;
    for (const TensorInfo& input : file.declared_inputs()) {
      if (std::ranges::count(input.shape, kDynamic) == 0) continue;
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

  Plan plan_for(const cpu::Isa& isa) const {
    const cpu::CpuBackend backend(isa);
    PlanOptions plan_options{settings_.as_written, settings_.prefer_size};
    if (profile_) plan_options.reprice = profile_prices(backend.target());
    if (options_.tune && isa.micro != nullptr) {
      CompileOptions share = options_;
      share.tune_seconds /= static_cast<double>(isas_.size());
      return tune_with_cache(model_.graph, model_.fingerprint, backend, plan_options, share);
    }
    if (options_.tune) {
      notify(options_.on_notice,
             fmt::format("this processor cannot run {}, so that plan is not tuned", isa.name));
    }
    return make_plan(model_.graph, backend, plan_options);
  }

  const CompileOptions& options_;
  std::optional<Profile> profile_;
  std::vector<const cpu::Isa*> isas_;
  ModelGraph model_;
  container::Settings settings_;
  std::vector<Plan> plans_;
};

}  // namespace

void compile(const std::filesystem::path& model, const std::filesystem::path& output,
             const CompileOptions& options) {
  Compilation compilation(options);
  in_context(model.string(), [&] {
    const ModelFile file(
        model, {options.shapes, options.input_layouts, options.output_layouts, options.as_written});
    std::error_code ignored;
    require(file.container() != nullptr || !std::filesystem::equivalent(model, output, ignored),
            "the output is the model itself; name another file");
    file.check_output(output);
    compilation.plan(file);
  });
  compilation.write(output);
}

}  // namespace edgewise
