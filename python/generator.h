#pragma once

#include "arguments.h"

namespace edgewise::python {

/// Adds the class Generator, and the function quantize_decoder().
void define_language_models(nb::module_& module);

}  // namespace edgewise::python
