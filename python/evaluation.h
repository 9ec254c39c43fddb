#pragma once

#include "arguments.h"

namespace edgewise::python {

/// Returns the report as JSON.
nb::str evaluate_models(const nb::dict& arguments);

}  // namespace edgewise::python
