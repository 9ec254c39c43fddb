#include "text.h"

#include "base/error.h"

namespace edgewise::python {
namespace {

nb::str decode(std::string_view bytes, const char* on_error) {
  PyObject* text = PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), on_error);
  if (text == nullptr) nb::raise_python_error();
  return nb::steal<nb::str>(text);
}

}  // namespace

nb::str name_to_python(std::string_view name) { return decode(name, "surrogateescape"); }

std::string name_from_python(nb::handle name) {
  const auto bytes =
      nb::steal<nb::bytes>(PyUnicode_AsEncodedString(name.ptr(), "utf-8", "surrogateescape"));
  if (!bytes.is_valid()) {
    PyErr_Clear();
    fail<InputError>("an input's name must be a string, not {}", describe(name));
  }
  return {bytes.c_str(), bytes.size()};
}

nb::str message_to_python(std::string_view message) { return decode(message, "backslashreplace"); }

std::string describe(nb::handle value) {
  return nb::str(nb::module_::import_("reprlib").attr("repr")(value)).c_str();
}

void print_notice(std::string_view notice) {
  const nb::gil_scoped_acquire gil;
  if (gil.is_valid()) PySys_FormatStderr("edgewise: %U\n", message_to_python(notice).ptr());
}

}  // namespace edgewise::python
