#include "edgewise/session.h"

#include "backends/cpu/machine.h"
#include "formats/timings/profile_json.h"
#include "session/arguments.h"
#include "session/course.h"

namespace edgewise {

class Session::Impl {
 public:
  explicit Impl(std::shared_ptr<Model::Impl> model)
      : model_(std::move(model)),
        workshop_{*model_, ThreadPool(model_->threading().count, model_->threading().workers),
                  model_->phases()},
        matched_(model_->inputs().size()) {
    if (!model_->is_dynamic()) until_sound([&] { add_course(shapes_of(model_->inputs())); });
  }

  const Model::Impl& model() const { return *model_; }
  bool has_stages() const { return !courses_.empty() && courses_.front().has_stages(); }

  std::span<const TensorInfo> outputs() const {
    const Prepared* last = courses_.empty() ? nullptr : courses_.front().last();
    return last == nullptr ? model_->outputs() : last->program().outputs;
  }

  std::span<const TensorInfo> prepare(std::span<const TensorView> inputs) {
    const Program* last = nullptr;
    until_sound([&] { last = &approach(inputs).program(); });
    if (has_stages()) announced_ = last->outputs;
    return last->outputs;
  }

  std::span<const TensorView> run(std::span<const TensorView> inputs) {
    std::span<const TensorView> results;
    until_sound([&] {
      Prepared& last = approach(inputs);
      results = last.run(courses_.front().tensors());
    });
    return results;
  }

  void run_into(std::span<const TensorView> inputs, std::span<void* const> outputs) {
    until_sound([&] {
      Prepared& last = approach(inputs);
      require(!has_stages() || last.program().outputs == announced_,
              "the sizes of the outputs depend on the values of the inputs; call prepare() with "
              "these inputs first, or use run()");
      last.run(courses_.front().tensors(), outputs);
    });
  }

  PlanSummary summary() const {
    require(
        !courses_.empty(),
        "{}: the model has dynamic input dimensions, so it has no plan yet; fix them with --shape "
        "(shapes= in Python), or run it first",
        model_->name());
    return courses_.front().summary();
  }

  Profile profile() const {
    require(model_->options().profile,
            "the session was not opened for profiling; set its option 'profile'");
    Profile profile{.model = model_->name(),
                    .threads = workshop_.pool.threads(),
                    .load = workshop_.phases.list()};
    for (const Recorder& recorder : workshop_.recorders) {
      if (recorder.runs() > 0) profile.plans.push_back(recorder.profile());
    }
    require(!profile.plans.empty(), "there is no profile yet; run the model first");
    // Of the stages of one model, which all ran as often, the one with the most work comes first.
    std::ranges::stable_sort(profile.plans, std::greater<>(), [](const PlanProfile& each) {
      return std::pair(each.runs, each.plan.macs);
    });
    constexpr double kMeasureMs = 15;
    profile.machine = cpu::measure_machine(model_->isa(), kMeasureMs);
    return profile;
  }

 private:
  /// Calls `attempt` again from the start if the model's file was touched meanwhile, and with new
  /// plans each time that a device fails.
  template <typename Attempt>
  void until_sound(const Attempt& attempt) {
    for (;;) {
      const uint64_t version = model_->check_file();
      try {
        attempt();
        if (model_->file_version() == version) return;
      } catch (const DeviceFailure& error) {
        model_->give_up(error);
        retired_.splice(retired_.end(), courses_);
      } catch (const Error&) {
        if (model_->file_version() == version) throw;
      }
    }
  }

  Prepared& approach(std::span<const TensorView> inputs) {
    if (model_->options().profile) workshop_.call.emplace();
    match_inputs(model_->inputs(), inputs, matched_);
    const auto found = std::ranges::find_if(
        courses_, [&](const Course& each) { return have_shapes(each.inputs(), matched_); });
    if (found != courses_.end()) {
      courses_.splice(courses_.begin(), courses_, found);
    } else {
      if (!model_->is_dynamic()) check_shapes(model_->inputs(), matched_);
      add_course(shapes_of(matched_));
    }
    return courses_.front().approach(matched_);
  }

  void add_course(const Shapes& shapes) {
    constexpr size_t kMaxCourses = 8;
    workshop_.phases.start();
    courses_.emplace_front(shapes, workshop_);
    if (courses_.size() > kMaxCourses) courses_.pop_back();
  }

  std::shared_ptr<Model::Impl> model_;
  Workshop workshop_;
  std::list<Course> courses_;  ///< The latest used first.
  /// Those of devices that failed. The caller may still hold their results.
  std::list<Course> retired_;
  std::vector<const TensorView*> matched_;
  /// What prepare() said last, where the outputs depend on data.
  std::vector<TensorInfo> announced_;
};

Session::Session(const std::filesystem::path& model, const SessionOptions& options)
    : Session(Model(model, options)) {}
Session::Session(const Model& model) : impl_(std::make_unique<Impl>(model.impl_)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

std::span<const TensorInfo> Session::inputs() const { return impl_->model().inputs(); }
std::span<const TensorInfo> Session::outputs() const { return impl_->outputs(); }
const ImageSettings& Session::image_settings() const { return impl_->model().image_settings(); }
int Session::threads() const { return impl_->model().threading().count; }
bool Session::has_data_dependent_shapes() const { return impl_->has_stages(); }
std::string Session::plan_json() const { return to_json(impl_->summary()); }
std::string Session::profile_json() const { return to_json(impl_->profile()); }

std::span<const TensorInfo> Session::prepare(std::span<const TensorView> inputs) {
  return impl_->prepare(inputs);
}

std::span<const TensorView> Session::run(std::span<const TensorView> inputs) {
  return impl_->run(inputs);
}

void Session::run_into(std::span<const TensorView> inputs, std::span<void* const> outputs) {
  impl_->run_into(inputs, outputs);
}

}  // namespace edgewise
