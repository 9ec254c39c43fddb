#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

namespace edgewise::python {

namespace nb = nanobind;

// A model's names are any bytes. Those that are not UTF-8 cross as surrogate escapes, like
// Python's file names, so that every name that comes out can be passed back in.
nb::str name_to_python(std::string_view name);
std::string name_from_python(nb::handle name);

/// Text for people to read: bytes that are not UTF-8 appear as \xff.
nb::str message_to_python(std::string_view message);

/// A short form of `value` for an error message.
std::string describe(nb::handle value);

/// Writes to sys.stderr, which notebooks and tests replace. The caller need not hold the GIL.
void print_notice(std::string_view notice);

}  // namespace edgewise::python
