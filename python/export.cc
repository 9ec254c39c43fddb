#include "edgewise/export.h"

#include "arguments.h"
#include "compiler/export_report.h"
#include "gil.h"
#include "targets.h"
#include "text.h"

namespace edgewise::python {
namespace {

/// None leaves the choice open.
template <typename Enum>
void read_switch(const nb::kwargs& arguments, const char* name, Enum& option) {
  if (const auto value = given(arguments, name)) {
    option = as<bool>(*value, name, "True, False or None") ? Enum::kOn : Enum::kOff;
  }
}

ExportOptions to_export_options(const nb::kwargs& arguments) {
  ExportOptions options;
  options.on_notice = print_notice;
  options.on_stage = [](std::string_view) { raise_pending_signals(); };
  options.target = as<std::string>(arguments["target"], "target", "'htp' or 'ane'");
  read(arguments, "soc", options.soc, "the name of a chip");
  read(arguments, "variants", options.variants, "True or False");
  read(arguments, "packages", options.packages, "a number");
  read_choice(arguments, "form", options.form, {"auto", "linear", "conv"});
  read_choice(arguments, "heads", options.heads, {"auto", "split", "whole"});
  read_choice(arguments, "prefer", options.prefer, {"speed", "load-time"});
  read_choice(arguments, "weights", options.weights, {"auto", "fp16", "int8"});
  read_switch(arguments, "pad_channels", options.pad_channels);
  read_switch(arguments, "compiler", options.compiler);
  if (const auto value = given(arguments, "shapes")) options.shapes = as_shapes(*value);
  if (const auto value = given(arguments, "profiles")) {
    options.profiles = as_list<std::filesystem::path>(*value, "profiles", "a list of paths");
  }
  return options;
}

nb::str export_for_target(nb::handle model, nb::handle output, const nb::kwargs& arguments) {
  const std::filesystem::path model_path = to_path(model, "model");
  const std::filesystem::path output_path = to_path(output, "output");
  const ExportOptions options = to_export_options(arguments);
  const ExportReport report =
      without_gil([&] { return export_model(model_path, output_path, options); });
  return message_to_python(export_json(report));
}

}  // namespace

void define_export(nanobind::module_& module) {
  module.def("export", &export_for_target, nb::arg("model").none(), nb::arg("output").none(),
             nb::arg("options"));
}

}  // namespace edgewise::python
