#include "options.h"

#include "text.h"

namespace edgewise::python {
namespace {

TensorLayouts to_layouts(const nb::kwargs& arguments, const char* name) {
  TensorLayouts layouts;
  const auto value = given(arguments, name);
  if (!value) return layouts;
  for (const auto [key, layout] : to_dict(*value, name, "a dict of names to layouts")) {
    const std::string tensor = name_from_python(key);
    layouts[tensor] = as_choice<TensorLayout>(layout, fmt::format("the layout of '{}'", tensor),
                                              {"nchw", "nhwc"});
  }
  return layouts;
}

/// What compiling and opening have in common.
template <typename Options>
void read_plan_options(const nb::kwargs& arguments, Options& options) {
  options.as_written = is_set(arguments, "as_written");
  if (const auto value = given(arguments, "runtimes")) {
    options.runtimes = as_list<std::string>(*value, "runtimes", "a list of names");
    if (options.runtimes.empty()) reject(*value, "runtimes", "a list of at least one runtime");
  }
  if (const auto value = given(arguments, "extra_outputs")) {
    options.extra_outputs = as_list<std::string>(*value, "extra_outputs", "a list of tensor names");
  }
  read(arguments, "memory_limit", options.memory_limit, "a number of bytes");
}

/// One dict of shapes, or a list of them.
void read_shape_sets(nb::handle value, CompileOptions& options) {
  const auto sets = try_as<std::vector<nb::object>>(value);
  const bool is_list = sets && !sets->empty() && nb::hasattr(sets->front(), "keys");
  options.shapes = as_shapes(is_list ? nb::handle(sets->front()) : value);
  for (size_t i = 1; is_list && i < sets->size(); ++i) {
    options.more_shapes.push_back(as_shapes((*sets)[i]));
  }
}

}  // namespace

CompileOptions to_compile_options(const nb::kwargs& arguments) {
  CompileOptions options = {.image = to_image_settings(arguments), .on_notice = print_notice};
  if (const auto value = given(arguments, "shapes")) read_shape_sets(*value, options);
  read_plan_options(arguments, options);
  read(arguments, "gpu", options.gpu, "the name of a family of GPUs");
  read(arguments, "soc", options.soc, "the name of a Snapdragon");
  options.tune = is_set(arguments, "tune");
  options.input_layouts = to_layouts(arguments, "input_layouts");
  options.output_layouts = to_layouts(arguments, "output_layouts");
  options.on_progress = [](double /*share*/) { raise_pending_signals(); };
  read(arguments, "tune_seconds", options.tune_seconds, "a number of seconds");
  read(arguments, "tune_cache", options.tune_cache, "a path");
  read(arguments, "profile", options.profile, "a path");
  if (const auto value = given(arguments, "cpus")) {
    options.cpus = as_list<std::string>(*value, "cpus", "a list of instruction sets");
  }
  read_choice(arguments, "prefer", options.prefer, {"speed", "size"});
  return options;
}

SessionOptions to_session_options(const nb::kwargs& arguments) {
  SessionOptions options = {.on_notice = print_notice, .profile = is_set(arguments, "profile")};
  read_plan_options(arguments, options);
  read(arguments, "perf_profile", options.perf_profile, "the name of a performance profile");
  read(arguments, "cache_dir", options.cache_dir, "a path");
  read_choice(arguments, "gpu_precision", options.gpu_precision, {"auto", "float32", "float16"});
  read(arguments, "threads", options.threads, "a number of threads");
  if (const auto value = given(arguments, "shapes")) options.shapes = as_shapes(*value);
  read(arguments, "cpu", options.cpu, "the name of an instruction set");
  return options;
}

}  // namespace edgewise::python
