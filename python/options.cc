#include "options.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "text.h"

namespace edgewise::python {
namespace {

[[noreturn]] void reject(nb::handle value, std::string_view name, std::string_view expected) {
  fail("{} must be {}, not {}", name, expected, describe(value));
}

template <typename T>
std::optional<T> try_as(nb::handle value) {
  T result{};
  if (!nb::try_cast(value, result)) return std::nullopt;
  return result;
}

template <typename T>
T as(nb::handle value, std::string_view name, std::string_view expected) {
  std::optional<T> result = try_as<T>(value);
  if (!result) reject(value, name, expected);
  return *std::move(result);
}

/// A sequence, or one item that stands for a sequence of one.
template <typename T>
std::vector<T> as_list(nb::handle value, std::string_view name, std::string_view expected) {
  if (auto items = try_as<std::vector<T>>(value)) return *std::move(items);
  return {as<T>(value, name, expected)};
}

/// The enumerator at the position of `value` among `words`.
template <typename Enum>
Enum as_choice(nb::handle value, std::string_view name, std::array<std::string_view, 2> words) {
  const std::optional<std::string> word = try_as<std::string>(value);
  for (size_t i = 0; i < words.size(); ++i) {
    if (word == words[i]) return static_cast<Enum>(i);
  }
  reject(value, name, fmt::format("'{}' or '{}'", words[0], words[1]));
}

ImageSize as_size(nb::handle value, std::string_view name) {
  if (const auto side = try_as<int64_t>(value)) return {*side, *side};
  const auto size = as<std::array<int64_t, 2>>(value, name, "an integer or (width, height)");
  return {size[0], size[1]};
}

Shapes as_shapes(nb::handle value) {
  Shapes shapes;
  for (const auto [key, shape] : to_dict(value, "shapes", "a dict of input names to dimensions")) {
    const std::string name = name_from_python(key);
    shapes[name] = as<std::vector<int64_t>>(shape, fmt::format("the shape of '{}'", name),
                                            "a sequence of integers");
  }
  return shapes;
}

/// The argument `name`, unless it is None.
std::optional<nb::object> given(const nb::kwargs& arguments, const char* name) {
  nb::object value = arguments[name];
  if (value.is_none()) return std::nullopt;
  return value;
}

bool is_set(const nb::kwargs& arguments, const char* name) {
  const auto value = given(arguments, name);
  return value && as<bool>(*value, name, "True or False");
}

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

/// Lets Ctrl-C interrupt work that runs without the GIL.
void raise_pending_signals() {
  const nb::gil_scoped_acquire gil;
  if (gil.is_valid() && PyErr_CheckSignals() != 0) nb::raise_python_error();
}

ImageSettings to_image_settings(const nb::kwargs& arguments) {
  ImageSettings image;
  if (const auto value = given(arguments, "resize")) {
    image.resize_shorter = try_as<int64_t>(*value);
    if (!image.resize_shorter) image.resize = as_size(*value, "resize");
  }
  if (const auto value = given(arguments, "crop")) image.crop = as_size(*value, "crop");
  if (const auto value = given(arguments, "mean")) {
    image.mean = as_list<float>(*value, "mean", "a number, or one for each channel");
  }
  if (const auto value = given(arguments, "std")) {
    image.std = as_list<float>(*value, "std", "a number, or one for each channel");
  }
  if (const auto value = given(arguments, "channel_order")) {
    image.channel_order = as_choice<ChannelOrder>(*value, "channel_order", {"rgb", "bgr"});
  }
  return image;
}

}  // namespace

std::filesystem::path to_path(nb::handle value, std::string_view name) {
  return as<std::filesystem::path>(value, name, "a path");
}

CompileOptions to_compile_options(const nb::kwargs& arguments) {
  CompileOptions options = {.image = to_image_settings(arguments), .on_notice = print_notice};
  if (const auto value = given(arguments, "shapes")) options.shapes = as_shapes(*value);
  options.tune = is_set(arguments, "tune");
  options.as_written = is_set(arguments, "as_written");
  options.input_layouts = to_layouts(arguments, "input_layouts");
  options.output_layouts = to_layouts(arguments, "output_layouts");
  options.on_progress = [](double /*share*/) { raise_pending_signals(); };
  if (const auto value = given(arguments, "tune_seconds")) {
    options.tune_seconds = as<double>(*value, "tune_seconds", "a number of seconds");
  }
  if (const auto value = given(arguments, "tune_cache")) {
    options.tune_cache = to_path(*value, "tune_cache");
  }
  if (const auto value = given(arguments, "profile")) options.profile = to_path(*value, "profile");
  if (const auto value = given(arguments, "cpus")) {
    options.cpus = as_list<std::string>(*value, "cpus", "a list of instruction sets");
  }
  if (const auto value = given(arguments, "prefer")) {
    options.prefer = as_choice<Preference>(*value, "prefer", {"speed", "size"});
  }
  return options;
}

QuantizeOptions to_quantize_options(const nb::kwargs& arguments) {
  QuantizeOptions options = {.image = to_image_settings(arguments), .on_notice = print_notice};
  options.on_progress = [](std::string_view, double) { raise_pending_signals(); };
  const auto read = [&]<typename T>(const char* name, T& option, std::string_view expected) {
    if (const auto value = given(arguments, name)) option = as<T>(*value, name, expected);
  };
  read("percentile", options.percentile, "a number");
  read("activation_bits", options.activation_bits, "8 or 16");
  read("weight_bits", options.weight_bits, "4 or 8");
  read("overrides", options.overrides, "a path");
  read("encodings_in", options.encodings_in, "a path");
  read("encodings_out", options.encodings_out, "a path");
  read("equalize", options.equalize, "True or False");
  read("smooth", options.smooth, "True or False");
  read("compensate_rounding", options.compensate_rounding, "True or False");
  read("correct_bias", options.correct_bias, "True or False");
  if (const auto value = given(arguments, "shapes")) options.shapes = as_shapes(*value);
  if (const auto value = given(arguments, "method")) {
    options.method = range_method(as<std::string>(*value, "method", "the name of a method"));
  }
  if (const auto value = given(arguments, "error_budget")) {
    options.error_budget = as<double>(*value, "error_budget", "a number");
  }
  if (const auto value = given(arguments, "prefer")) {
    options.prefer = as_choice<Preference>(*value, "prefer", {"speed", "size"});
  }
  return options;
}

SessionOptions to_session_options(const nb::kwargs& arguments) {
  SessionOptions options = {.on_notice = print_notice,
                            .profile = is_set(arguments, "profile"),
                            .as_written = is_set(arguments, "as_written")};
  if (const auto value = given(arguments, "runtimes")) {
    options.runtimes = as_list<std::string>(*value, "runtimes", "a list of names");
  }
  if (const auto value = given(arguments, "threads")) {
    options.threads = as<int>(*value, "threads", "a number of threads");
  }
  if (const auto value = given(arguments, "shapes")) options.shapes = as_shapes(*value);
  if (const auto value = given(arguments, "cpu")) {
    options.cpu = as<std::string>(*value, "cpu", "the name of an instruction set");
  }
  return options;
}

nb::dict to_dict(nb::handle value, std::string_view name, std::string_view expected) {
  if (nb::isinstance<nb::dict>(value)) return nb::borrow<nb::dict>(value);
  if (!nb::hasattr(value, "keys")) reject(value, name, expected);
  nb::dict entries;
  entries.update(value);
  return entries;
}

}  // namespace edgewise::python
