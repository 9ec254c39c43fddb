#include "shared_session.h"

#include "device.h"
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

std::vector<NamedTensor> copies_of(std::span<const TensorView> results) {
  std::vector<NamedTensor> copies;
  for (const TensorView& each : results)
    copies.push_back({std::string(each.name), copy_tensor(each)});
  return copies;
}

std::vector<NamedTensor> run_into_new_arrays(HostedSession& session, std::vector<TensorView> views,
                                             std::vector<OutputMemory>& /*memory*/) {
  return copies_of(session.run(std::move(views)));
}

std::vector<NamedTensor> run_into_new_arrays(Session& session, std::span<const TensorView> views,
                                             std::vector<OutputMemory>& memory) {
  if (!session.has_data_dependent_shapes()) session.prepare(views);
  if (session.has_data_dependent_shapes()) return copies_of(session.run(views));
  std::vector<NamedTensor> outputs;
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
  const DeviceArgument device(arguments);
  without_gil([&] {
    if (device.is_given()) {
      state_->host = device.open();
      state_->hosted = state_->host->open_session(path, options);
    } else {
      state_->session.emplace(model_.emplace(path, options));
    }
  });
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
  decltype(state.visit(body)) result;
  without_gil([&] {
    std::unique_lock lock(state.mutex, std::defer_lock);
    while (!lock.try_lock_for(std::chrono::milliseconds(50))) stop_if_interrupted();
    state.holder = std::this_thread::get_id();
    const Finally release{[&] { state.holder = std::thread::id(); }};
    result = state.visit(body);
  });
  return result;
}

/// A child that was forked during another thread's run has a session that stays half way for good.
void SharedSession::recover_from_fork() {
  if (state_->host && state_->process != getpid())
    throw InputError(
        "a forked child cannot use its parent's link to a device; open another session");
  if (state_->users == 0 || state_->process == getpid()) {
    state_->process = getpid();
    return;
  }
  auto fresh = std::make_unique<State>();
  fresh->session.emplace(*model_);
  [[maybe_unused]] const State* abandoned = std::exchange(state_, std::move(fresh)).release();
}

ImageTarget SharedSession::image_target() const {
  return state_->visit([](auto& session) {
    return ImageTarget{session.inputs(), session.image_settings()};
  });
}

int SharedSession::threads() const {
  return state_->visit([](auto& session) { return session.threads(); });
}

nb::dict SharedSession::run(nb::handle inputs) {
  const std::vector<NamedTensor> arrays = to_feeds(inputs, "inputs", image_target());
  const std::vector<NamedTensor> outputs = exclusively([&](auto& session) {
    return run_into_new_arrays(session, views_of(arrays), state_->results);
  });
  nb::dict results;
  for (const NamedTensor& output : outputs) results[name_to_python(output.name)] = to_numpy(output);
  return results;
}

nb::object SharedSession::preprocess(const nb::dict& arguments) const {
  const auto& [inputs, stored] = image_target();
  const ImageSettings settings = overridden(stored, to_image_settings(arguments));
  const std::string name = arguments["input"].is_none() ? "" : name_from_python(arguments["input"]);
  return to_numpy({name, ImageTarget{inputs, settings}.preprocess(name, arguments["image"])});
}

nb::dict SharedSession::image_settings() const { return to_keywords(image_target().settings); }

nb::list SharedSession::inputs() {
  return to_python(exclusively([&](auto& session) { return copy_of(session.inputs()); }));
}

nb::list SharedSession::outputs() {
  return to_python(exclusively([&](auto& session) { return copy_of(session.outputs()); }));
}

nb::str SharedSession::plan_json() {
  return name_to_python(exclusively([&](auto& session) { return session.plan_json(); }));
}

nb::str SharedSession::profile_json() {
  return name_to_python(exclusively([&](auto& session) { return session.profile_json(); }));
}

void SharedSession::save_profile(nb::handle path) {
  const std::filesystem::path target = profile_file(to_path(path, "path"));
  FileGuard files;
  files.reads_model(path_, weights_);
  files.writes(target, FileFormat::kJson);
  write_file(target, exclusively([&](auto& session) { return session.profile_json(); }));
}

}  // namespace edgewise::python
