// edgewise._core. Signatures, defaults and documentation are in the package that wraps it. Its
// functions pass their arguments on as one dict.

#include <fmt/core.h>

#include "arguments.h"
#include "device.h"
#include "evaluation.h"
#include "feeds.h"
#include "generator.h"
#include "gil.h"
#include "shared_session.h"

namespace edgewise::python {
namespace {

/// Not nb::exception, which loses a message that quotes a name that is not UTF-8.
template <typename Kind>
PyObject* define_error(nb::module_& module, const char* name, PyObject* base, const char* doc) {
  PyObject* type =
      PyErr_NewExceptionWithDoc(fmt::format("edgewise.{}", name).c_str(), doc, base, nullptr);
  if (type == nullptr) nb::raise_python_error();
  module.attr(name) = nb::handle(type);
  nb::register_exception_translator(
      [](const std::exception_ptr& exception, void* python_type) {
        try {
          std::rethrow_exception(exception);
        } catch (const Kind& error) {
          PyErr_SetObject(static_cast<PyObject*>(python_type),
                          message_to_python(error.what()).ptr());
        }
      },
      type);
  return type;
}

/// The base comes first, because nanobind tries the latest translator first.
void define_errors(nb::module_& module) {
  PyObject* base = define_error<Error>(
      module, "Error", PyExc_RuntimeError,
      "The base of all errors, and itself a failure of no other kind, such as a full disk.");
  define_error<UnsupportedError>(module, "UnsupportedError", base,
                                 "The model or the request is valid, but Edgewise cannot do it.");
  define_error<InvalidModelError>(module, "InvalidModelError", base,
                                  "A model or a container is damaged or ill-formed.");
  define_error<InputError>(module, "InputError", base,
                           "The feeds, the options or a data file are wrong.");
  define_error<DeviceError>(module, "DeviceError", base,
                            "A device is missing or failed, and no other runtime could take over.");
}

/// Create and destroy it with the GIL held. It takes the GIL for each sample.
class IteratorStream final : public SampleStream {
 public:
  explicit IteratorStream(nb::handle samples) : iterator_(iterate_samples(samples)) {}

  void open(std::span<const TensorInfo> inputs, const ImageSettings& image) override {
    inputs_.assign(inputs.begin(), inputs.end());
    image_ = image;
  }

  std::optional<Sample> next() override {
    const nb::gil_scoped_acquire gil;
    arrays_.clear();
    const nb::object item = next_of(iterator_);
    if (!item.is_valid()) return std::nullopt;

    const std::string label = fmt::format("sample {}", ++count_);
    in_sample(label, [&] { arrays_ = to_feeds(item, "it", {inputs_, image_}); });
    return Sample{label, views_of(arrays_)};
  }

 private:
  nb::object iterator_;
  std::vector<TensorInfo> inputs_;
  ImageSettings image_;
  std::vector<NamedTensor> arrays_;
  int64_t count_ = 0;
};

void compile_model(const nb::dict& arguments) {
  const std::filesystem::path model = to_path(arguments["model"], "model");
  const std::filesystem::path output = to_path(arguments["output"], "output");
  const CompileOptions options = to_compile_options(arguments);
  const DeviceArgument device(arguments);
  without_gil([&] { device.open()->compile(model, output, options); });
}

nb::str quantize_model(const nb::dict& arguments) {
  const std::filesystem::path model = to_path(arguments["model"], "model");
  const std::filesystem::path output = to_path(arguments["output"], "output");
  const QuantizeOptions options = to_quantize_options(arguments);
  std::optional<AtomicFile> page;
  if (!arguments["html"].is_none()) {
    const std::filesystem::path html = to_path(arguments["html"], "html");
    FileGuard files;
    add_quantize_files(files, model, output, options);
    files.writes(html, FileFormat::kHtml);
    page.emplace(html);
  }

  IteratorStream samples(arguments["samples"]);
  QuantizeReport report;
  without_gil([&] { report = quantize(model, output, samples, options); });
  if (page) {
    page->write(quantize_page(report, model.filename().string()));
    page->commit();
  }
  return message_to_python(quantize_json(report));
}

nb::str export_for_target(const nb::dict& arguments) {
  const std::filesystem::path model = to_path(arguments["model"], "model");
  const std::filesystem::path output = to_path(arguments["output"], "output");
  const ExportOptions options = to_export_options(arguments);
  std::string json;
  without_gil([&] { json = export_json(export_model(model, output, options)); });
  return message_to_python(json);
}

nb::str advise_on_model(const nb::dict& arguments) {
  const std::filesystem::path model = to_path(arguments["model"], "model");
  const AdviseOptions options = to_advise_options(arguments);
  std::string json;
  without_gil([&] { json = advice_json(advise(model, options)); });
  return message_to_python(json);
}

nb::list list_devices(const nb::dict& arguments) {
  const DeviceArgument device(arguments);
  std::vector<DeviceInfo> found;
  without_gil([&] { found = device.open()->devices(); });
  nb::list list;
  for (const auto& [runtime, name, family, detail, available, emulated] : found) {
    list.append(nb::make_tuple(message_to_python(runtime), message_to_python(name),
                               message_to_python(family), message_to_python(detail), available,
                               emulated));
  }
  return list;
}

void define_module(nb::module_& module) {
  // A session that a daemon thread still holds at exit is no leak worth a warning.
  nb::set_leak_warnings(false);
  import_numpy();
  define_errors(module);
  module.attr("version") = message_to_python(version());
  module.def("advise", advise_on_model);
  module.def("compile", compile_model);
  module.def("devices", list_devices);
  module.def("evaluate", evaluate_models);
  module.def("export", export_for_target);
  module.def("quantize", quantize_model);
  // none() lets None through, to be refused with an InputError like any other wrong value.
  module.def(
      "load_plugin", [](nb::handle path) { load_plugin(to_path(path, "path")); },
      nb::arg("path").none());
  define_language_models(module);
  nb::class_<SharedSession>(module, "Session")
      .def(nb::init<const nb::dict&>())
      .def("run", &SharedSession::run, nb::arg("inputs").none())
      .def("preprocess", &SharedSession::preprocess)
      .def("image_settings", &SharedSession::image_settings)
      .def("inputs", &SharedSession::inputs)
      .def("outputs", &SharedSession::outputs)
      .def("threads", &SharedSession::threads)
      .def("plan_json", &SharedSession::plan_json)
      .def("profile_json", &SharedSession::profile_json)
      .def("save_profile", &SharedSession::save_profile, nb::arg("path").none());
}

}  // namespace
}  // namespace edgewise::python

NB_MODULE(_core, module) { edgewise::python::define_module(module); }
