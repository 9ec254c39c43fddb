#include "base/dtype.h"
#include "base/shape.h"
#include "c_api/border.h"

using namespace edgewise;
using namespace edgewise::c_api;

namespace edgewise::c_api {

size_t bytes_of(DType dtype, std::span<const int64_t> shape) {
  const bool is_open = std::ranges::count(shape, kDynamic) > 0;
  return is_open ? 0 : static_cast<size_t>(element_count(shape)) * size_of(dtype);
}

/// Tensors as C sees them. The names and shapes are its own, so no change of plan can free them.
/// Showing the same tensors again does not allocate.
class TensorList {
 public:
  /// Takes TensorInfo or TensorView.
  template <typename Tensor>
  std::span<const ew_tensor> show(std::span<const Tensor> tensors) {
    infos_.resize(tensors.size());
    shown_.resize(tensors.size());
    for (size_t i = 0; i < tensors.size(); ++i) {
      TensorInfo& info = infos_[i];
      info.name = tensors[i].name;
      info.shape.assign(tensors[i].shape.begin(), tensors[i].shape.end());
      shown_[i] = {.name = info.name.c_str(),
                   .dtype = static_cast<ew_dtype>(tensors[i].dtype),
                   .rank = static_cast<int32_t>(info.shape.size()),
                   .shape = info.shape.data(),
                   .bytes = bytes_of(tensors[i].dtype, info.shape)};
      if constexpr (std::is_same_v<Tensor, TensorView>) shown_[i].data = tensors[i].data;
    }
    return shown_;
  }

 private:
  std::vector<TensorInfo> infos_;
  std::vector<ew_tensor> shown_;
};

TensorView view_of(const ew_tensor& input) {
  require<ArgumentError>(input.name != nullptr, "the name of an input is null");
  const std::optional<DType> dtype = dtype_from_code(input.dtype);
  require<ArgumentError>(dtype.has_value(), "input '{}' has the unknown element type {}",
                         input.name, input.dtype);
  const std::span<const int64_t> shape = shape_of(input.name, input.shape, input.rank);
  require<ArgumentError>(std::ranges::none_of(shape, [](int64_t size) { return size < 0; }),
                         "input '{}' has a negative size; give each dynamic dimension one",
                         input.name);
  const size_t needed = bytes_of(*dtype, shape);
  require<ArgumentError>(input.data == nullptr || input.bytes >= needed,
                         "input '{}' needs {} bytes, but has {}", input.name, needed, input.bytes);
  return {input.name, *dtype, shape, input.data};
}

}  // namespace edgewise::c_api

// NOLINTBEGIN(readability-identifier-naming)
struct ew_model {
  Model model;
};

struct ew_session {
  explicit ew_session(const Model& model) : session(model) {}

  std::span<const TensorView> view(const ew_tensor* given, size_t count) {
    if (count > 0) not_null(given, "inputs");
    views.clear();
    for (const ew_tensor& input : std::span(given, count)) views.push_back(view_of(input));
    return views;
  }

  Session session;
  TensorList inputs;
  TensorList outputs;
  std::string json;
  // Kept so that a steady run does not allocate.
  std::vector<TensorView> views;
  std::vector<void*> buffers;
};
// NOLINTEND(readability-identifier-naming)

namespace {

/// Gives the list that `make` returns, or an empty one if that fails.
template <typename Make>
ew_status give_list(ew_session* session, const ew_tensor** list, size_t* count, const Make& make) {
  return status_of([&] {
    *not_null(list, "list") = nullptr;
    *not_null(count, "count") = 0;
    const std::span<const ew_tensor> tensors = make(*not_null(session, "session"));
    *list = tensors.data();
    *count = tensors.size();
  });
}

ew_status give_json(ew_session* session, std::string (Session::*make)() const, const char** json) {
  return status_of([&] {
    *not_null(json, "json") = nullptr;
    ew_session& s = *not_null(session, "session");
    s.json = (s.session.*make)();
    *json = s.json.c_str();
  });
}

/// `source` gives a path or Bytes.
template <typename Source>
ew_status give_model(const ew_options* options, ew_model** model, const Source& source) {
  return status_of([&] {
    *not_null(model, "model") = nullptr;
    *model =
        new ew_model{Model(source(), options != nullptr ? options->session : SessionOptions())};
  });
}

}  // namespace

ew_status ew_model_open(const char* path, const ew_options* options, ew_model** model) {
  return give_model(options, model, [&] { return not_null(path, "path"); });
}

ew_status ew_model_open_memory(const void* data, size_t bytes, const ew_options* options,
                               ew_model** model) {
  return give_model(options, model, [&] { return borrow_argument(data, bytes); });
}

ew_status ew_model_open_descriptor(int descriptor, int64_t offset, int64_t bytes,
                                   const ew_options* options, ew_model** model) {
  return give_model(options, model, [&] { return map_file_part(descriptor, offset, bytes); });
}

void ew_model_destroy(ew_model* model) { delete model; }

ew_status ew_session_create(const ew_model* model, ew_session** session) {
  return status_of([&] {
    *not_null(session, "session") = nullptr;
    *session = new ew_session(not_null(model, "model")->model);
  });
}

void ew_session_destroy(ew_session* session) { delete session; }

ew_status ew_session_inputs(ew_session* session, const ew_tensor** inputs, size_t* count) {
  return give_list(session, inputs, count,
                   [](ew_session& s) { return s.inputs.show(s.session.inputs()); });
}

ew_status ew_session_outputs(ew_session* session, const ew_tensor** outputs, size_t* count) {
  return give_list(session, outputs, count,
                   [](ew_session& s) { return s.outputs.show(s.session.outputs()); });
}

ew_status ew_session_prepare(ew_session* session, const ew_tensor* inputs, size_t input_count,
                             const ew_tensor** outputs, size_t* output_count) {
  return give_list(session, outputs, output_count, [&](ew_session& s) {
    return s.outputs.show(s.session.prepare(s.view(inputs, input_count)));
  });
}

ew_status ew_session_run(ew_session* session, const ew_tensor* inputs, size_t input_count,
                         const ew_tensor** outputs, size_t* output_count) {
  return give_list(session, outputs, output_count, [&](ew_session& s) {
    return s.outputs.show(s.session.run(s.view(inputs, input_count)));
  });
}

ew_status ew_session_run_into(ew_session* session, const ew_tensor* inputs, size_t input_count,
                              const ew_buffer* outputs, size_t output_count) {
  return status_of([&] {
    ew_session& s = *not_null(session, "session");
    if (output_count > 0) not_null(outputs, "outputs");
    const std::span<const TensorView> views = s.view(inputs, input_count);
    const std::span<const TensorInfo> infos = s.session.prepare(views);
    require<ArgumentError>(output_count == infos.size(),
                           "the model has {} outputs, but {} buffers are given", infos.size(),
                           output_count);
    s.buffers.resize(output_count);
    for (size_t i = 0; i < output_count; ++i) {
      const size_t needed = bytes_of(infos[i].dtype, infos[i].shape);
      require<ArgumentError>(outputs[i].bytes >= needed, "output '{}' needs {} bytes, but has {}",
                             infos[i].name, needed, outputs[i].bytes);
      s.buffers[i] = outputs[i].data;
    }
    s.session.run_into(views, s.buffers);
  });
}

ew_status ew_session_plan_json(ew_session* session, const char** json) {
  return give_json(session, &Session::plan_json, json);
}

ew_status ew_session_profile_json(ew_session* session, const char** json) {
  return give_json(session, &Session::profile_json, json);
}
