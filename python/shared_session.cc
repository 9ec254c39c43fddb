#include "shared_session.h"

#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "arrays.h"
#include "base/error.h"
#include "base/file.h"
#include "compiler/file_guard.h"
#include "formats/timings/profile_json.h"
#include "options.h"
#include "program/program.h"
#include "text.h"

namespace edgewise::python {
namespace {

/// Sets a flag for as long as it lives.
class Raised {
 public:
  explicit Raised(bool& flag) : flag_(flag) { flag_ = true; }
  Raised(const Raised&) = delete;
  Raised& operator=(const Raised&) = delete;
  ~Raised() { flag_ = false; }

 private:
  bool& flag_;
};

Model open_model(const std::filesystem::path& path, const SessionOptions& options) {
  return without_gil([&] { return Model(path, options); });
}

std::vector<OutputArray> run_into_new_arrays(Session& session, std::span<const InputArray> inputs) {
  std::vector<TensorView> views;
  views.reserve(inputs.size());
  for (const InputArray& input : inputs) views.push_back(input.view());

  std::vector<OutputArray> outputs;
  if (session.has_data_dependent_shapes()) {
    for (const TensorView& result : session.run(views)) {
      const TensorInfo info{std::string(result.name), result.dtype, to_ints(result.shape)};
      std::copy_n(static_cast<const std::byte*>(result.data), type_of(info).bytes(),
                  static_cast<std::byte*>(outputs.emplace_back(info).data()));
    }
    return outputs;
  }
  std::vector<void*> buffers;
  for (const TensorInfo& info : session.prepare(views)) {
    buffers.push_back(outputs.emplace_back(info).data());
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
    list.append(nb::make_tuple(name_to_python(tensor.name), numpy_dtype(tensor), nb::tuple(shape)));
  }
  return list;
}

}  // namespace

SharedSession::SharedSession(nb::handle model, const nb::kwargs& options)
    : model_(open_model(to_path(model, "model"), to_session_options(options))),
      state_(without_gil([&] { return std::make_unique<State>(model_); })) {
  if (!to_session_options(options).profile) return;
  path_ = std::filesystem::absolute(to_path(model, "model"));
  weights_ = weight_files(path_);
}

template <typename Body>
auto SharedSession::exclusively(const Body& body) {
  recover_from_fork();
  State& state = *state_;
  return without_gil([&] {
    const std::scoped_lock lock(state.mutex);
    require(!state.is_busy, "a signal handler cannot use the session that it has interrupted");
    const Raised busy(state.is_busy);
    return body(state.session);
  });
}

/// A child that was forked during another thread's run has a session that stays half way for good.
void SharedSession::recover_from_fork() {
  if (!state_->mutex.is_orphaned()) return;
  auto fresh = std::make_unique<State>(model_);
  [[maybe_unused]] const State* abandoned = std::exchange(state_, std::move(fresh)).release();
}

nb::dict SharedSession::run(nb::handle inputs) {
  std::vector<InputArray> arrays;
  for (const auto [name, value] : to_dict(inputs, "inputs", "a dict of names to arrays")) {
    arrays.emplace_back(name_from_python(name), value);
  }
  nb::dict results;
  for (OutputArray& output :
       exclusively([&](Session& session) { return run_into_new_arrays(session, arrays); })) {
    const nb::str name = name_to_python(output.name());
    results[name] = std::move(output).to_numpy();
  }
  return results;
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
  exclusively([&](Session& session) { write_file(target, session.profile_json()); });
}

}  // namespace edgewise::python
