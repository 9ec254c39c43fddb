// Python values as C++ ones, and back. A value of the wrong kind throws an InputError that names
// the argument; whether a value of the right kind makes sense is for the library to say.
#pragma once

#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "edgewise/edgewise.h"

namespace edgewise::python {

namespace nb = nanobind;

// A model's names are any bytes. Those that are not UTF-8 cross as surrogate escapes, like
// Python's file names, so that every name that comes out can be passed back in.
nb::str name_to_python(std::string_view name);
std::string name_from_python(nb::handle name);

/// Text for people to read: bytes that are not UTF-8 appear as \xff.
nb::str message_to_python(std::string_view message);

/// Throws an InputError: "`name` must be `expected`, not `value`".
[[noreturn]] void reject(nb::handle value, std::string_view name, std::string_view expected);

/// Writes to sys.stderr, which notebooks and tests replace. The caller need not hold the GIL.
void print_notice(std::string_view notice);

/// The entries of any mapping. `expected` completes "`name` must be ...".
nb::dict to_dict(nb::handle value, std::string_view name, std::string_view expected);
std::filesystem::path to_path(nb::handle value, std::string_view name);

/// Throws unless `value` is a str that can be UTF-8, or a sequence of ids.
std::string to_text(nb::handle value, std::string_view name);
std::vector<int32_t> to_ids(nb::handle value, std::string_view name);

// Each takes the arguments of its function in the package, by name. None means the default.
AdviseOptions to_advise_options(const nb::dict& arguments);
CompileOptions to_compile_options(const nb::dict& arguments);
EvaluateOptions to_evaluate_options(const nb::dict& arguments);
/// Those of the model that evaluate() checks.
SessionOptions to_evaluated_session_options(const nb::dict& arguments);
std::optional<std::vector<std::filesystem::path>> to_sample_names(const nb::dict& arguments);
ExportOptions to_export_options(const nb::dict& arguments);
GeneratorOptions to_generator_options(const nb::dict& arguments);
ImageSettings to_image_settings(const nb::dict& arguments);
Sampling to_sampling(const nb::dict& arguments);
QuantizeOptions to_quantize_options(const nb::dict& arguments);
SessionOptions to_session_options(const nb::dict& arguments);

}  // namespace edgewise::python
