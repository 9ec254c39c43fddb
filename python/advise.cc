#include "edgewise/advise.h"

#include "arguments.h"
#include "gil.h"
#include "report/advice_report.h"
#include "targets.h"
#include "text.h"

namespace edgewise::python {
namespace {

nb::str advise_on_model(nb::handle model, const nb::kwargs& arguments) {
  const std::filesystem::path path = to_path(model, "model");
  AdviseOptions options;
  options.target =
      as_choice<AdviseOptions::Target>(arguments["target"], "target", {"cpu", "gpu", "htp", "ane"});
  if (const auto value = given(arguments, "shapes")) options.shapes = as_shapes(*value);
  read(arguments, "device", options.device, "the name of a device");
  const std::string json = without_gil([&] { return advice_json(advise(path, options)); });
  return message_to_python(json);
}

}  // namespace

void define_advise(nb::module_& module) {
  module.def("advise", advise_on_model, nb::arg("model").none(), nb::arg("options"));
}

}  // namespace edgewise::python
