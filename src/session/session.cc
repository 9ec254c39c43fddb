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
    if (!is_open(model->inputs)) with_retries([&] { add_pipeline(model->inputs); });
  }

  /// Runs every stage but the last, and leaves that to `finish`, with the tensors that it reads.
  template <typename Finish>
  void run(std::span<const TensorView> inputs, const Finish& finish) {
    with_retries([&] {
      if (model->options.profile) state.call.emplace();
      Pipeline& pipeline = pipeline_for(inputs);
      StageRunner& last = pipeline.run_to_last(matched_);
      finish(last, pipeline.tensors());
    });
  }

  const std::shared_ptr<Model::Impl> model;
  SessionState state;
  std::list<Pipeline> pipelines;  ///< The latest used first.
  /// What prepare() said last, where the outputs depend on data.
  std::vector<TensorInfo> announced;

 private:
  /// Calls `attempt` again from the start if the model's file was touched meanwhile, and with new
  /// plans each time that a device fails.
  template <typename Attempt>
  void with_retries(const Attempt& attempt) {
    for (;;) {
      const uint64_t version = model->watch.check();
      try {
        attempt();
        if (model->watch.version() == version) return;
      } catch (const DeviceFailure& error) {
        model->give_up(error);
        retired_.splice(retired_.end(), pipelines);
      } catch (const Error&) {
        if (model->watch.version() == version) throw;
      }
    }
  }

  Pipeline& pipeline_for(std::span<const TensorView> inputs) {
    match_inputs(model->inputs, inputs, matched_);
    const auto found = std::ranges::find_if(
        pipelines, [&](const Pipeline& each) { return have_shapes(each.inputs(), matched_); });
    if (found != pipelines.end()) {
      pipelines.splice(pipelines.begin(), pipelines, found);
    } else {
      check_shapes(model->inputs, matched_);
      std::vector<TensorInfo> given = model->inputs;
      for (size_t i = 0; i < given.size(); ++i) given[i].shape = to_ints(matched_[i]->shape);
      add_pipeline(given);
    }
    return pipelines.front();
  }

  void add_pipeline(const std::vector<TensorInfo>& inputs) {
    constexpr size_t kMostPipelines = 8;
    state.timer.restart();
    pipelines.emplace_front(inputs, state);
    if (pipelines.size() > kMostPipelines) pipelines.pop_back();
  }

  /// Those of devices that failed. The caller may still hold their results.
  std::list<Pipeline> retired_;
  std::vector<const TensorView*> matched_;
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
  if (impl_->pipelines.empty()) return impl_->model->outputs;
  const Stage& last = impl_->pipelines.front().path().back()->stage();
  return last.remainder == nullptr ? last.program->outputs : impl_->model->outputs;
}

bool Session::has_data_dependent_shapes() const {
  return !impl_->pipelines.empty() && impl_->pipelines.front().has_stages();
}

std::span<const TensorInfo> Session::prepare(std::span<const TensorView> inputs) {
  impl_->run(inputs, [&](const StageRunner& last, std::span<const void* const> /*tensors*/) {
    if (has_data_dependent_shapes()) impl_->announced = last.program().outputs;
  });
  return outputs();
}

std::span<const TensorView> Session::run(std::span<const TensorView> inputs) {
  std::span<const TensorView> results;
  impl_->run(inputs, [&](StageRunner& last, auto tensors) { results = last.run(tensors); });
  return results;
}

void Session::run_into(std::span<const TensorView> inputs, std::span<void* const> outputs) {
  impl_->run(inputs, [&](StageRunner& last, auto tensors) {
    require<InputError>(!has_data_dependent_shapes() || last.program().outputs == impl_->announced,
                        "the sizes of the outputs depend on the values of the inputs; call "
                        "prepare() with these inputs first, or use run()");
    last.run(tensors, outputs);
  });
}

std::string Session::plan_json() const {
  require<InputError>(!impl_->pipelines.empty(),
                      "{}: the model has dynamic input dimensions, so it has no plan yet; fix them "
                      "with --shape (shapes= in Python), or run it first",
                      impl_->model->name);
  const std::span path = impl_->pipelines.front().path();
  PlanSummary plan = path[0]->summary();
  for (const StageRunner* stage : path.subspan(1)) append_stage(plan, stage->summary());
  return to_json(plan);
}

std::string Session::profile_json() const {
  const Model::Impl& model = *impl_->model;
  require<InputError>(model.options.profile,
                      "the session was not opened for profiling; set its option 'profile'");
  Profile profile{.model = model.name, .threads = threads(), .load = impl_->state.timer.phases};
  // Of the stages of one model, which all ran as often, the one with the most work comes first.
  std::multimap<std::pair<int64_t, int64_t>, const Recorder*, std::greater<>> by_use;
  for (const Recorder& each : impl_->state.recorders) {
    if (each.runs() > 0) by_use.insert({{each.runs(), each.plan().macs}, &each});
  }
  require<InputError>(!by_use.empty(), "there is no profile yet; run the model first");
  for (const auto& [use, recorder] : by_use) profile.plans.push_back(recorder->profile());
  constexpr double kMeasureMs = 15;
  profile.machine = cpu::measure_machine(model.isa, kMeasureMs);
  return to_json(profile);
}

std::string_view version() { return EDGEWISE_VERSION; }

}  // namespace edgewise
