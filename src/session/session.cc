#include "edgewise/edgewise.h"
#include "exec/feeds.h"
#include "formats/timings/profile_json.h"
#include "session/pipeline.h"

namespace edgewise {

class Session::Impl {
 public:
  explicit Impl(std::shared_ptr<Model::Impl> shared)
      : model(std::move(shared)),
        state{*model, ThreadPool(model->threading.count, model->threading.workers),
              model->load_timer},
        matched_(model->inputs.size()) {
    if (!is_open(model->inputs)) with_retries([&] { pipeline.start(model->inputs); });
  }

  /// Runs every stage but the last, and leaves that to `finish`.
  template <typename Finish>
  void run(std::span<const TensorView> inputs, bool keeps_results, const Finish& finish) {
    with_retries([&] {
      if (model->options.profile) state.call.emplace();
      match_inputs(model->inputs, inputs, matched_);
      pipeline.run_to_last(matched_, keeps_results);
      finish();
    });
  }

  /// The session that takes `inputs`: this one, unless they include optional ones. It becomes the
  /// latest.
  Impl& choose(std::span<const TensorView> inputs) {
    extra_inputs_.clear();
    for (size_t i = 0; i < model->optional_inputs.size() && inputs.size() > matched_.size(); ++i) {
      const std::string& name = model->optional_inputs[i];
      if (std::ranges::count(inputs, name, &TensorView::name) > 0) extra_inputs_.push_back(name);
    }
    if (extra_inputs_.empty()) return *(latest = this);
    std::unique_ptr<Impl>& other = by_extra_inputs_[extra_inputs_];
    if (other == nullptr) other = std::make_unique<Impl>(model->with_inputs(extra_inputs_));
    return *(latest = other.get());
  }

  const std::shared_ptr<Model::Impl> model;
  Impl* latest = this;
  SessionState state;
  Pipeline pipeline{state};
  /// What prepare() said last, where the outputs depend on data.
  std::vector<TensorInfo> announced;

 private:
  /// Calls `attempt` again from the start if the model's file was touched meanwhile, and each time
  /// that the model has new plans, as when a device fails.
  template <typename Attempt>
  void with_retries(const Attempt& attempt) {
    for (;;) {
      const uint64_t version = model->watch.check();
      try {
        attempt();
        if (model->watch.version() == version) return;
      } catch (const DeviceFailure& error) {
        model->give_up(error);
        pipeline.forget_stages();
      } catch (const StoredStagesEnded&) {
        pipeline.forget_stages();
      } catch (const Error&) {
        if (model->watch.version() == version) throw;
      }
    }
  }

  std::vector<const TensorView*> matched_;
  std::vector<std::string> extra_inputs_;
  std::map<std::vector<std::string>, std::unique_ptr<Impl>> by_extra_inputs_;
};

Session::Session(const std::filesystem::path& model, const SessionOptions& options)
    : Session(Model(model, options)) {}
Session::Session(const Model& model) : impl_(std::make_unique<Impl>(model.impl_)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

std::span<const TensorInfo> Session::inputs() const { return impl_->model->inputs; }
const ImageSettings& Session::image_settings() const { return impl_->model->image; }
int Session::threads() const { return impl_->model->threading.count; }

std::span<const TensorInfo> Session::outputs() const {
  const std::span path = impl_->latest->pipeline.path();
  if (path.empty() || path.back()->stage().links.exit) return impl_->model->outputs;
  return path.back()->program().outputs;
}

bool Session::has_data_dependent_shapes() const {
  const std::span path = impl_->latest->pipeline.path();
  return !path.empty() && path.front()->stage().links.exit;
}

std::span<const TensorInfo> Session::prepare(std::span<const TensorView> inputs) {
  impl_->choose(inputs).run(inputs, true, [&] {
    if (has_data_dependent_shapes())
      impl_->latest->announced = impl_->latest->pipeline.path().back()->program().outputs;
  });
  return outputs();
}

std::span<const TensorView> Session::run(std::span<const TensorView> inputs) {
  std::span<const TensorView> results;
  impl_->choose(inputs).run(inputs, false, [&] { results = impl_->latest->pipeline.finish(); });
  return results;
}

void Session::run_into(std::span<const TensorView> inputs, std::span<void* const> outputs) {
  impl_->choose(inputs).run(inputs, true, [&] {
    require<InputError>(
        !has_data_dependent_shapes() ||
            std::ranges::equal(this->outputs(), impl_->latest->announced),
        "the sizes of the outputs depend on the values of the inputs; call prepare() with these "
        "inputs first, or use run()");
    impl_->latest->pipeline.finish(outputs);
  });
}

std::string Session::plan_json() const {
  const std::span path = impl_->latest->pipeline.path();
  require<InputError>(!path.empty(),
                      "{}: the model has dynamic input dimensions, so it has no plan yet; fix them "
                      "with --shape (shapes= in Python), or run it first",
                      impl_->model->name);
  PlanSummary plan = path[0]->summary();
  for (const auto& stage : path.subspan(1)) append_stage(plan, stage->summary());
  return to_json(plan);
}

std::string Session::profile_json() const {
  const Model::Impl& model = *impl_->model;
  require<InputError>(model.options.profile,
                      "the session was not opened for profiling; set its option 'profile'");
  Profile profile{
      .model = model.name, .threads = threads(), .load = impl_->latest->state.timer.phases};
  for (const Recorder& each : impl_->latest->state.recorders) {
    std::ranges::move(each.profiles(), std::back_inserter(profile.plans));
  }
  require<InputError>(!profile.plans.empty(), "there is no profile yet; run the model first");
  // Of the stages of one model, which all ran as often, the one with the most work comes first.
  std::ranges::stable_sort(profile.plans, std::greater<>(), [](const PlanProfile& each) {
    return std::pair(each.runs, each.plan.macs);
  });
  constexpr double kMeasureMs = 15;
  profile.machine = cpu::measure_machine(model.isa, kMeasureMs);
  return to_json(profile);
}

std::string_view version() { return EDGEWISE_VERSION; }

}  // namespace edgewise
