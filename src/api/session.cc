#include "edgewise/session.h"

#include <list>

#include "api/arguments.h"
#include "api/model_file.h"
#include "api/notice.h"
#include "api/prepared.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/machine.h"
#include "formats/timings/profile_json.h"
#include "ops/quantized.h"
#include "plan/planner.h"

namespace edgewise {
namespace {

/// How many plans a model with open dimensions keeps, and for how many it keeps times.
constexpr size_t kMaxPlans = 8;
constexpr size_t kMaxRecorders = 64;

const cpu::Isa& runnable_isa(std::string_view name) {
  const cpu::Isa& isa = cpu::find_isa(name);
  require(isa.micro != nullptr,
          "this processor cannot run the instruction set '{}'; name another, or none", isa.name);
  return isa;
}

}  // namespace

class Session::Impl {
 public:
  Impl(const std::filesystem::path& path, const SessionOptions& options)
      : name_(path.string()),
        on_notice_(options.on_notice),
        profiles_(options.profile),
        isa_(runnable_isa(options.cpu)),
        backend_(isa_),
        pool_(thread_count(options)) {
    check_runtimes(options);
    phases_.book("start runtime");
    in_context(name_, [&] {
      ModelFile file(path, {.shapes = options.shapes, .as_written = options.as_written});
      settings_ = file.settings();
      phases_.book("open file");
      if (file.is_dynamic()) {
        inputs_ = file.declared_inputs();
        declared_outputs_ = file.declared_outputs();
        dynamic_.emplace(std::move(file));
        return;
      }
      if (!load_plan(file)) plan(file, options.shapes);
      inputs_ = plans_.front().program().inputs;
    });
    matched_.resize(inputs_.size());
  }

  std::span<const TensorInfo> inputs() const { return inputs_; }
  std::span<const TensorInfo> outputs() const {
    return plans_.empty() ? declared_outputs_ : plans_.front().program().outputs;
  }
  const ImageSettings& image_settings() const { return settings_.image; }
  int threads() const { return pool_.threads(); }

  Prepared& prepare(std::span<const TensorView> inputs) {
    if (profiles_) call_.emplace();
    match_inputs(inputs_, inputs, matched_);
    const auto found = std::ranges::find_if(
        plans_, [&](const Prepared& each) { return have_shapes(each.program().inputs, matched_); });
    if (found != plans_.end()) {
      plans_.splice(plans_.begin(), plans_, found);
    } else if (dynamic_) {
      Shapes shapes;
      for (const TensorView* input : matched_) shapes.emplace(input->name, to_ints(input->shape));
      phases_.start();
      in_context(name_, [&] { plan(*dynamic_, shapes); });
      if (profiles_) call_.emplace();
    } else {
      check_shapes(inputs_, matched_);
    }
    return plans_.front();
  }

  // These run on the inputs that were prepared last.
  std::span<const TensorView> run() { return plans_.front().run(matched_, call_); }
  void run(std::span<void* const> outputs) { plans_.front().run(matched_, outputs, call_); }

  PlanSummary summary() const {
    require(
        !plans_.empty(),
        "{}: the model has dynamic input dimensions, so it has no plan yet; fix them with --shape "
        "(shapes= in Python), or run it first",
        name_);
    return plans_.front().summary();
  }

  Profile profile() const {
    require(profiles_, "the session was not opened for profiling; set its option 'profile'");
    Profile profile{.model = name_, .threads = threads(), .load = phases_.list()};
    for (const Recorder& recorder : recorders_) {
      if (recorder.runs() > 0) profile.plans.push_back(recorder.profile());
    }
    require(!profile.plans.empty(), "there is no profile yet; run the model first");
    std::ranges::stable_sort(profile.plans, std::greater<>(), &PlanProfile::runs);
    constexpr double kMeasureMs = 15;
    profile.machine = cpu::measure_machine(isa_, kMeasureMs);
    return profile;
  }

 private:
  /// Takes a container's own plan, if it has one for this backend.
  bool load_plan(const ModelFile& file) {
    if (file.container() == nullptr) return false;
    const std::vector<Target> targets = file.container()->targets();
    for (const std::string_view cpu : {isa_.name, isa_.base}) {
      const auto target =
          std::ranges::find(targets, Target{std::string(cpu), backend_.target().kernel_set});
      if (target == targets.end()) continue;
      Program program = file.container()->program(target - targets.begin());
      if (cpu != isa_.name && std::ranges::any_of(program.steps, qweighted::is, &Step::op)) break;
      file.check_shapes(program.inputs);
      phases_.book("read plan, verify weights");
      add(std::move(program), settings_.fingerprint);
      return true;
    }
    const bool is_stale =
        std::ranges::count(targets, backend_.target().kernel_set, &Target::kernel_set) == 0;
    notify(on_notice_,
           fmt::format("{} has no plan for {}{}, so one is being made; to load at once, run "
                       "`edgewise compile` on it with `--cpu {}`",
                       name_, isa_.name, is_stale ? " from this release" : "", isa_.name));
    return false;
  }

  void plan(const ModelFile& file, const Shapes& shapes) {
    const ModelGraph model = file.graph(shapes, phases_);
    if (!settings_.as_written && plans_.empty()) tell_of_float_products(model.graph, on_notice_);
    Plan plan = make_plan(model.graph, backend_, {settings_.as_written, settings_.prefer_size});
    plan.program.target.cpu = model.least_isa(isa_).name;
    if (plans_.empty()) tell_of_slow_steps(plan.program, on_notice_);
    phases_.book("plan");
    Program program = with_packed_weights(std::move(plan));
    phases_.book("pack weights");
    add(std::move(program), model.fingerprint);
  }

  void add(Program program, uint64_t fingerprint) {
    Prepared& prepared = plans_.emplace_front(std::move(program), fingerprint, backend_, pool_);
    if (plans_.size() > kMaxPlans) plans_.pop_back();
    phases_.book("bind kernels, allocate");
    if (!profiles_) return;
    const auto known = std::ranges::find_if(recorders_, [&](const Recorder& each) {
      return each.plan().inputs == prepared.program().inputs;
    });
    if (known != recorders_.end()) {
      prepared.record_with(*known);
    } else if (recorders_.size() < kMaxRecorders) {
      prepared.record_with(recorders_.emplace_back(prepared.summary()));
    }
  }

  Phases phases_;
  std::string name_;
  NoticeHandler on_notice_;
  bool profiles_;
  const cpu::Isa& isa_;
  cpu::CpuBackend backend_;
  ThreadPool pool_;
  container::Settings settings_;
  std::optional<ModelFile> dynamic_;  ///< Kept only while there are shapes left to plan for.
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> declared_outputs_;
  std::list<Recorder> recorders_;
  std::list<Prepared> plans_;  ///< The latest used first.
  std::vector<const TensorView*> matched_;
  std::optional<Stopwatch> call_;
};

Session::Session(const std::filesystem::path& model, const SessionOptions& options)
    : impl_(std::make_unique<Impl>(model, options)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

std::span<const TensorInfo> Session::inputs() const { return impl_->inputs(); }
std::span<const TensorInfo> Session::outputs() const { return impl_->outputs(); }
const ImageSettings& Session::image_settings() const { return impl_->image_settings(); }
int Session::threads() const { return impl_->threads(); }
std::string Session::plan_json() const { return to_json(impl_->summary()); }
std::string Session::profile_json() const { return to_json(impl_->profile()); }

std::span<const TensorInfo> Session::prepare(std::span<const TensorView> inputs) {
  return impl_->prepare(inputs).program().outputs;
}

std::span<const TensorView> Session::run(std::span<const TensorView> inputs) {
  impl_->prepare(inputs);
  return impl_->run();
}

void Session::run_into(std::span<const TensorView> inputs, std::span<void* const> outputs) {
  impl_->prepare(inputs);
  impl_->run(outputs);
}

}  // namespace edgewise
