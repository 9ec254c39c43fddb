// edgewise._core. Signatures, defaults and documentation are in the package that wraps it.

#include <nanobind/nanobind.h>

#include <exception>

#include "arrays.h"
#include "edgewise/custom_op.h"
#include "edgewise/edgewise.h"
#include "gil.h"
#include "options.h"
#include "quantize.h"
#include "shared_session.h"
#include "targets.h"
#include "text.h"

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

void compile_model(nb::handle model, nb::handle output, const nb::kwargs& arguments) {
  const std::filesystem::path model_path = to_path(model, "model");
  const std::filesystem::path output_path = to_path(output, "output");
  const CompileOptions options = to_compile_options(arguments);
  without_gil([&] { compile(model_path, output_path, options); });
}

nb::list list_devices() {
  const std::vector<DeviceInfo> found = without_gil([] { return devices(); });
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
  // none() lets None through, to be refused with an Error like any other wrong value.
  module.def("compile", compile_model, nb::arg("model").none(), nb::arg("output").none(),
             nb::arg("options"));
  module.def("quantize", quantize_model, nb::arg("model").none(), nb::arg("output").none(),
             nb::arg("samples").none(), nb::arg("options"));
  module.def("devices", list_devices);
  module.def(
      "load_plugin", [](nb::handle path) { load_plugin(to_path(path, "path")); },
      nb::arg("path").none());
  define_advise(module);
  define_export(module);
  nb::class_<SharedSession>(module, "Session")
      .def(nb::init<nb::handle, const nb::kwargs&>(), nb::arg("model").none(), nb::arg("options"))
      .def("run", &SharedSession::run, nb::arg("inputs").none())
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
