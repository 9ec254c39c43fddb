#pragma once

#include <nanobind/nanobind.h>

namespace edgewise::python {

namespace nb = nanobind;

/// Quantizes on an iterable of input dicts, and returns the report as JSON.
nb::str quantize_model(nb::handle model, nb::handle output, nb::handle samples,
                       const nb::kwargs& arguments);

}  // namespace edgewise::python
