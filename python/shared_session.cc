#include "shared_session.h"

#include "feeds.h"
#include "gil.h"

namespace edgewise::python {
namespace {

/// Calls `action` at the end of its scope.
template <typename Action>
struct Finally {
  Action action;
  ~Finally() { action(); }
};
template <typename Action>
Finally(Action) -> Finally<Action>;

std::vector<NamedTensor> run_into_new_arrays(Session& session, std::span<const TensorView> views,
                                             std::vector<OutputMemory>& memory) {
  std::vector<NamedTensor> outputs;
  if (!session.has_data_dependent_shapes()) session.prepare(views);
  if (session.has_data_dependent_shapes()) {
    for (const TensorView& result : session.run(views)) {
      outputs.push_back({std::string(result.name), copy_tensor(result)});
    }
    return outputs;
  }
  std::vector<void*> buffers;
  memory.resize(session.outputs().size());
  for (const TensorInfo& info : session.outputs()) {
    outputs.push_back(memory[outputs.size()].allocate(info));
    buffers.push_back(outputs.back().tensor.data.get());
  }
  session.run_into(views, buffers);
  return outputs;
}

std::vector<TensorInfo> copy_of(std::span<const TensorInfo> tensors) {
  return {tensors.begin(), tensors.end()};
}

nb::list to_python(const std::vector<TensorInfo>& tensors) {
  nb::list list;
  for (const TensorInfo& tensor : tensors) {
    nb::list shape;
    for (const int64_t size : tensor.shape) {
      shape.append(size == kDynamic ? nb::object(nb::none()) : nb::cast(size));
    }
    list.append(nb::make_tuple(name_to_python(tensor.name), numpy_dtype(tensor.name, tensor.dtype),
                               nb::tuple(shape)));
  }
  return list;
}

}  // namespace

SharedSession::SharedSession(const nb::dict& arguments) {
  const std::filesystem::path path = to_path(arguments["model"], "model");
  const SessionOptions options = to_session_options(arguments);
  without_gil([&] { state_ = std::make_unique<State>(model_.emplace(path, options)); });
  if (!options.profile) return;
  path_ = std::filesystem::absolute(path);
  weights_ = weight_files(path_);
}

template <typename Body>
auto SharedSession::exclusively(const Body& body) {
  recover_from_fork();
  State& state = *state_;
  if (state.holder == std::this_thread::get_id()) {
    throw InputError("a signal handler cannot use the session that it has interrupted");
  }
  ++state.users;
  const Finally leave{[&] { --state.users; }};
  decltype(body(state.session)) result;
  without_gil([&] {
    std::unique_lock lock(state.mutex, std::defer_lock);
    while (!lock.try_lock_for(std::chrono::milliseconds(50))) stop_if_interrupted();
    state.holder = std::this_thread::get_id();
    const Finally release{[&] { state.holder = std::thread::id(); }};
    result = body(state.session);
  });
  return result;
}

/// A child that was forked during another thread's run has a session that stays half way for good.
void SharedSession::recover_from_fork() {
  if (state_->users == 0 || state_->process == getpid()) {
    state_->process = getpid();
    return;
  }
  auto fresh = std::make_unique<State>(*model_);
  [[maybe_unused]] const State* abandoned = std::exchange(state_, std::move(fresh)).release();
}

nb::dict SharedSession::run(nb::handle inputs) {
  const std::vector<NamedTensor> arrays =
      to_feeds(inputs, "inputs", {state_->session.inputs(), state_->session.image_settings()});
  const std::vector<NamedTensor> outputs = exclusively([&](Session& session) {
    return run_into_new_arrays(session, views_of(arrays), state_->results);
  });
  nb::dict results;
  for (const NamedTensor& output : outputs) results[name_to_python(output.name)] = to_numpy(output);
  return results;
}

nb::object SharedSession::preprocess(const nb::dict& arguments) const {
  const Session& session = state_->session;
  const ImageSettings settings = overridden(session.image_settings(), to_image_settings(arguments));
  const std::string name = arguments["input"].is_none() ? "" : name_from_python(arguments["input"]);
  return to_numpy(
      {name, ImageTarget{session.inputs(), settings}.preprocess(name, arguments["image"])});
}

nb::dict SharedSession::image_settings() const {
  return to_keywords(state_->session.image_settings());
}

nb::list SharedSession::inputs() {
  return to_python(exclusively([&](Session& session) { return copy_of(session.inputs()); }));
}

nb::list SharedSession::outputs() {
  return to_python(exclusively([&](Session& session) { return copy_of(session.outputs()); }));
}

nb::str SharedSession::plan_json() {
  return name_to_python(exclusively([&](Session& session) { return session.plan_json(); }));
}

nb::str SharedSession::profile_json() {
  return name_to_python(exclusively([&](Session& session) { return session.profile_json(); }));
}

void SharedSession::save_profile(nb::handle path) {
  const std::filesystem::path target = profile_file(to_path(path, "path"));
  FileGuard files;
  files.reads_model(path_, weights_);
  files.writes(target, FileFormat::kJson);
  write_file(target, exclusively([&](Session& session) { return session.profile_json(); }));
}

}  // namespace edgewise::python
