// The part of the C API that only the full library has.
#include "c_api/border.h"

using namespace edgewise;
using namespace edgewise::c_api;

ew_status ew_compile(const char* model, const char* output, const ew_options* options) {
  return status_of([&] {
    compile(not_null(model, "model"), not_null(output, "output"),
            options != nullptr ? options->compile : CompileOptions());
  });
}
