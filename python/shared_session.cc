#include "shared_session.h"

#include <span>
#include <utility>
#include <vector>

#include "arrays.h"
#include "base/file.h"
#include "formats/timings/profile_json.h"
#include "options.h"
#include "text.h"

namespace edgewise::python {
namespace {

Session open_session(const std::filesystem::path& model, const SessionOptions& options) {
  const ReleasedGil released;
  return Session(model, options);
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
    : session_(open_session(to_path(model, "model"), to_session_options(options))) {}

nb::dict SharedSession::run(nb::handle inputs) {
  std::vector<InputArray> arrays;
  for (const auto [name, value] : to_dict(inputs, "inputs", "a dict of names to arrays")) {
    arrays.emplace_back(name_from_python(name), value);
  }
  nb::dict results;
  for (OutputArray& output : exclusively([&] { return run_into_new_arrays(session_, arrays); })) {
    const nb::str name = name_to_python(output.name());
    results[name] = std::move(output).to_numpy();
  }
  return results;
}

nb::list SharedSession::inputs() {
  return to_python(exclusively([&] { return copy_of(session_.inputs()); }));
}

nb::list SharedSession::outputs() {
  return to_python(exclusively([&] { return copy_of(session_.outputs()); }));
}

nb::str SharedSession::plan_json() {
  return name_to_python(exclusively([&] { return session_.plan_json(); }));
}

nb::str SharedSession::profile_json() {
  return name_to_python(exclusively([&] { return session_.profile_json(); }));
}

void SharedSession::save_profile(nb::handle path) {
  const std::filesystem::path target = to_path(path, "path");
  exclusively([&] {
    std::error_code ignored;
    write_file(std::filesystem::is_directory(target, ignored) ? target / kProfileFileName : target,
               session_.profile_json());
  });
}

}  // namespace edgewise::python
