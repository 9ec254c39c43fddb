#pragma once

#include <nanobind/nanobind.h>

#include <filesystem>
#include <string_view>

#include "edgewise/compile.h"
#include "edgewise/quantize.h"
#include "edgewise/session.h"

namespace edgewise::python {

namespace nb = nanobind;

// Python arguments as C++ ones. None means the default. A value of the wrong kind throws an Error
// that names the argument; whether a value of the right kind makes sense is for the library to say.

std::filesystem::path to_path(nb::handle value, std::string_view name);
CompileOptions to_compile_options(const nb::kwargs& arguments);
QuantizeOptions to_quantize_options(const nb::kwargs& arguments);
SessionOptions to_session_options(const nb::kwargs& arguments);

/// The entries of any mapping. `expected` completes the sentence "`name` must be ...".
nb::dict to_dict(nb::handle value, std::string_view name, std::string_view expected);

}  // namespace edgewise::python
