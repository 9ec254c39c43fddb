#include "arguments.h"

#include <fmt/format.h>

#include <algorithm>

namespace edgewise::python {
namespace {

using Words = std::vector<std::string_view>;

nb::str decode(std::string_view bytes, const char* on_error) {
  PyObject* text = PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), on_error);
  if (text == nullptr) nb::raise_python_error();
  return nb::steal<nb::str>(text);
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

/// `words` are in the order of Enum's values.
template <typename Enum>
Enum as_choice(nb::handle value, std::string_view name, const Words& words) {
  const auto word = std::ranges::find(words, try_as<std::string>(value).value_or(""));
  if (word != words.end()) return static_cast<Enum>(word - words.begin());
  reject(value, name,
         fmt::format("'{}' or '{}'", fmt::join(words.begin(), word - 1, "', '"), word[-1]));
}

ImageSize as_size(nb::handle value, std::string_view name) {
  if (const auto side = try_as<int64_t>(value)) return {*side, *side};
  const auto size = as<std::array<int64_t, 2>>(value, name, "an integer or (width, height)");
  return {size[0], size[1]};
}

Shapes as_shapes(nb::handle value) {
  Shapes shapes;
  if (value.is_none()) return shapes;
  for (const auto [key, shape] : to_dict(value, "shapes", "a dict of input names to dimensions")) {
    const std::string name = name_from_python(key);
    shapes[name] = as<std::vector<int64_t>>(shape, fmt::format("the shape of '{}'", name),
                                            "a sequence of integers");
  }
  return shapes;
}

/// Each of its functions sets an option from the argument `name`, unless that is None.
struct Reader {
  const nb::dict& arguments;

  std::optional<nb::object> given(const char* name) const {
    nb::object value = arguments[name];
    if (value.is_none()) return std::nullopt;
    return value;
  }

  template <typename T>
  void value(const char* name, T& option, std::string_view expected) const {
    if (const auto value = given(name)) option = as<T>(*value, name, expected);
  }

  void flag(const char* name, bool& option) const { value(name, option, "True or False"); }

  /// A sequence, or one item that stands for a sequence of one.
  template <typename T>
  void list(const char* name, std::vector<T>& option, std::string_view expected) const {
    const auto value = given(name);
    if (!value || nb::try_cast(*value, option)) return;
    option = {as<T>(*value, name, expected)};
  }

  template <typename Enum>
  void choice(const char* name, Enum& option, const Words& words) const {
    if (const auto value = given(name)) option = as_choice<Enum>(*value, name, words);
  }

  template <typename Enum>
  void choice(const char* name, std::optional<Enum>& option, const Words& words) const {
    if (given(name)) choice(name, option.emplace(), words);
  }

  template <typename Enum>
  void on_or_off(const char* name, Enum& option) const {
    if (const auto value = given(name)) {
      option = as<bool>(*value, name, "True, False or None") ? Enum::kOn : Enum::kOff;
    }
  }

  void layouts(const char* name, TensorLayouts& option) const {
    if (!given(name)) return;
    for (const auto [key, layout] : to_dict(*given(name), name, "a dict of names to layouts")) {
      const std::string tensor = name_from_python(key);
      option[tensor] = as_choice<TensorLayout>(layout, fmt::format("the layout of '{}'", tensor),
                                               {"nchw", "nhwc"});
    }
  }
};

/// What evaluating has in common with compiling and opening.
template <typename Options>
void read_runtime_options(const Reader& read, Options& options) {
  options.on_notice = print_notice;
  read.choice("precision", options.precision, {"float32", "float16", "bfloat16", "fast"});
  read.list("runtimes", options.runtimes, "a list of names");
  if (read.given("runtimes") && options.runtimes.empty()) {
    reject(*read.given("runtimes"), "runtimes", "a list of at least one runtime");
  }
  read.list("extra_outputs", options.extra_outputs, "a list of tensor names");
}

/// What compiling and opening have in common.
template <typename Options>
void read_plan_options(const Reader& read, Options& options) {
  read.flag("as_written", options.as_written);
  read_runtime_options(read, options);
  read.value("memory_limit", options.memory_limit, "a number of bytes");
}

/// What sessions and generators have in common.
template <typename Options>
void read_cpu_options(const Reader& read, Options& options) {
  read.flag("profile", options.profile);
  read.value("perf_profile", options.perf_profile, "the name of a performance profile");
  read.value("threads", options.threads, "a number of threads");
  read.value("cpu", options.cpu, "the name of an instruction set");
}

/// A dimension is a number, a range, or None for any size.
SizeRange as_range(nb::handle size, const std::string& what) {
  constexpr std::string_view kExpected =
      "a sequence of integers, of ranges with a step of 1, or of None";
  if (size.is_none()) return {};
  if (!PyRange_Check(size.ptr())) {
    const auto fixed = as<int64_t>(size, what, kExpected);
    return {fixed, fixed};
  }
  if (nb::len(size) == 0 || !size.attr("step").equal(nb::int_(1))) reject(size, what, kExpected);
  return {as<int64_t>(size[0], what, kExpected), as<int64_t>(size[-1], what, kExpected)};
}

/// Puts the inputs that have a dimension which is no number into `ranges`, and gives the others.
nb::object take_ranges(nb::handle value, Ranges& ranges) {
  if (value.is_none()) return nb::none();
  nb::dict fixed;
  for (const auto [key, shape] : to_dict(value, "shapes", "a dict of input names to dimensions")) {
    const auto sizes = try_as<std::vector<nb::object>>(shape);
    const auto is_open = [](nb::handle size) {
      return size.is_none() || PyRange_Check(size.ptr());
    };
    if (!sizes || std::ranges::none_of(*sizes, is_open)) {
      fixed[key] = shape;
      continue;
    }
    const std::string name = name_from_python(key);
    for (const nb::object& size : *sizes) {
      ranges[name].push_back(as_range(size, fmt::format("the shape of '{}'", name)));
    }
  }
  return fixed;
}

/// One dict of shapes, or a list of them.
void read_shape_sets(nb::handle value, CompileOptions& options) {
  const auto sets = try_as<std::vector<nb::object>>(value);
  const bool is_list = sets && !sets->empty() && nb::hasattr(sets->front(), "keys");
  options.shapes =
      as_shapes(take_ranges(is_list ? nb::handle(sets->front()) : value, options.ranges));
  for (size_t i = 1; is_list && i < sets->size(); ++i) {
    options.more_shapes.push_back(as_shapes((*sets)[i]));
  }
}

}  // namespace

nb::str name_to_python(std::string_view name) { return decode(name, "surrogateescape"); }

std::string name_from_python(nb::handle name) {
  const auto bytes =
      nb::steal<nb::bytes>(PyUnicode_AsEncodedString(name.ptr(), "utf-8", "surrogateescape"));
  if (!bytes.is_valid()) {
    PyErr_Clear();
    reject(name, "an input's name", "a string");
  }
  return {bytes.c_str(), bytes.size()};
}

nb::str message_to_python(std::string_view message) { return decode(message, "backslashreplace"); }

void reject(nb::handle value, std::string_view name, std::string_view expected) {
  const nb::str shown(nb::module_::import_("reprlib").attr("repr")(value));
  throw InputError(fmt::format("{} must be {}, not {}", name, expected, shown.c_str()));
}

void print_notice(std::string_view notice) {
  const nb::gil_scoped_acquire gil;
  if (gil.is_valid()) PySys_FormatStderr("edgewise: %U\n", message_to_python(notice).ptr());
}

nb::dict to_dict(nb::handle value, std::string_view name, std::string_view expected) {
  if (nb::isinstance<nb::dict>(value)) return nb::borrow<nb::dict>(value);
  if (!nb::hasattr(value, "keys")) reject(value, name, expected);
  nb::dict entries;
  entries.update(value);
  return entries;
}

std::filesystem::path to_path(nb::handle value, std::string_view name) {
  return as<std::filesystem::path>(value, name, "a path");
}

std::string to_text(nb::handle value, std::string_view name) {
  return as<std::string>(value, name, "a str without lone surrogates");
}

std::vector<int32_t> to_ids(nb::handle value, std::string_view name) {
  return as<std::vector<int32_t>>(value, name, "a sequence of token ids");
}

ImageSettings to_image_settings(const nb::dict& arguments) {
  const Reader read{arguments};
  ImageSettings image;
  if (const auto value = read.given("resize")) {
    image.resize_shorter = try_as<int64_t>(*value);
    if (!image.resize_shorter) image.resize = as_size(*value, "resize");
  }
  if (const auto value = read.given("crop")) image.crop = as_size(*value, "crop");
  read.list("mean", image.mean, "a number, or one for each channel");
  read.list("std", image.std, "a number, or one for each channel");
  read.choice("channel_order", image.channel_order, {"rgb", "bgr"});
  read.choice("letterbox", image.letterbox, {"off", "center", "top-left"});
  read.value("letterbox_fill", image.letterbox_fill, "a whole number from 0 to 255");
  if (const auto value = read.given("pixel_range")) {
    const int white = try_as<int>(*value).value_or(0);
    if (white != 1 && white != UINT8_MAX) reject(*value, "pixel_range", "1 or 255");
    image.pixel_range = white == 1 ? PixelRange::kUnit : PixelRange::kByte;
  }
  return image;
}

GeneratorOptions to_generator_options(const nb::dict& arguments) {
  const Reader read{arguments};
  GeneratorOptions options{.on_notice = print_notice};
  read_cpu_options(read, options);
  read.value("context", options.context, "a number of tokens");
  return options;
}

Sampling to_sampling(const nb::dict& arguments) {
  const Reader read{arguments};
  Sampling sampling;
  read.value("max_tokens", sampling.max_tokens, "a number of tokens");
  read.value("temperature", sampling.temperature, "a number");
  read.value("top_k", sampling.top_k, "a number of tokens");
  read.value("top_p", sampling.top_p, "a number");
  read.value("seed", sampling.seed, "a whole number from 0 to 2**64 - 1");
  read.list("stop_tokens", sampling.stop_tokens, "a sequence of token ids");
  return sampling;
}

AdviseOptions to_advise_options(const nb::dict& arguments) {
  AdviseOptions options{.shapes = as_shapes(arguments["shapes"])};
  options.target =
      as_choice<AdviseOptions::Target>(arguments["target"], "target", {"cpu", "gpu", "htp", "ane"});
  Reader{arguments}.value("device", options.device, "the name of a device");
  return options;
}

CompileOptions to_compile_options(const nb::dict& arguments) {
  const Reader read{arguments};
  CompileOptions options{.image = to_image_settings(arguments)};
  options.on_progress = [](double /*share*/) { stop_if_interrupted(); };
  read_shape_sets(arguments["shapes"], options);
  read_plan_options(read, options);
  read.value("gpu", options.gpu, "the name of a family of GPUs");
  read.value("soc", options.soc, "the name of a Snapdragon");
  read.layouts("input_layouts", options.input_layouts);
  read.layouts("output_layouts", options.output_layouts);
  read.flag("tune", options.tune);
  read.value("tune_seconds", options.tune_seconds, "a number of seconds");
  read.value("tune_cache", options.tune_cache, "a path");
  read.value("profile", options.profile, "a path");
  read.list("cpus", options.cpus, "a list of instruction sets");
  read.choice("prefer", options.prefer, {"speed", "size"});
  return options;
}

EvaluateOptions to_evaluate_options(const nb::dict& arguments) {
  const Reader read{arguments};
  EvaluateOptions options{.on_notice = print_notice};
  if (const auto truth = read.given("truth")) {
    if (!nb::try_cast(*truth, options.truth)) nb::try_cast(*truth, options.labels);
    if (options.truth.empty() && options.labels.empty()) {
      reject(*truth, "truth", "a path, or a sequence of integers");
    }
  }
  read.flag("layers", options.layers);
  options.layers |= read.given("html").has_value();
  read.value("class_output", options.class_output, "the name of an output");
  std::optional<int32_t> offset;
  read.value("label_offset", offset, "a whole number");
  options.label_offset = offset;
  read.choice("detector", options.detector, {std::begin(kDetectorForms), std::end(kDetectorForms)});
  read.choice("categories", options.categories,
              {std::begin(kCategoryNumberings), std::end(kCategoryNumberings)});
  read.value("min_score", options.min_score, "a number");
  read.value("nms_iou", options.nms_iou, "a number");
  return options;
}

SessionOptions to_evaluated_session_options(const nb::dict& arguments) {
  const Reader read{arguments};
  SessionOptions options{.shapes = as_shapes(arguments["shapes"])};
  read_runtime_options(read, options);
  read.value("threads", options.threads, "a number of threads");
  read.value("cpu", options.cpu, "the name of an instruction set");
  read.choice("gpu_precision", options.gpu_precision, {"auto", "float32", "float16"});
  read.value("seed", options.seed, "a whole number from 0 to 2**64 - 1");
  return options;
}

std::optional<std::vector<std::filesystem::path>> to_sample_names(const nb::dict& arguments) {
  std::optional<std::vector<std::filesystem::path>> names;
  Reader{arguments}.value("names", names, "a sequence of paths");
  return names;
}

ExportOptions to_export_options(const nb::dict& arguments) {
  const Reader read{arguments};
  ExportOptions options{.shapes = as_shapes(arguments["shapes"]), .on_notice = print_notice};
  options.on_stage = [](std::string_view /*stage*/) { stop_if_interrupted(); };
  options.target = as<std::string>(arguments["target"], "target", "'htp' or 'ane'");
  read.value("soc", options.soc, "the name of a chip");
  read.flag("variants", options.variants);
  read.value("context", options.context, "a number of tokens");
  read.value("prefill_tokens", options.prefill_tokens, "a number of tokens");
  read.value("packages", options.packages, "a number");
  read.choice("form", options.form, {"auto", "linear", "conv"});
  read.choice("heads", options.heads, {"auto", "split", "whole"});
  read.choice("prefer", options.prefer, {"speed", "load-time"});
  read.choice("weights", options.weights, {"auto", "fp16", "int8"});
  read.on_or_off("pad_channels", options.pad_channels);
  read.on_or_off("compiler", options.compiler);
  read.list("profiles", options.profiles, "a list of paths");
  return options;
}

QuantizeOptions to_quantize_options(const nb::dict& arguments) {
  const Reader read{arguments};
  QuantizeOptions options{.shapes = as_shapes(arguments["shapes"]),
                          .image = to_image_settings(arguments),
                          .on_notice = print_notice};
  options.on_progress = [](std::string_view /*stage*/, double /*share*/) { stop_if_interrupted(); };
  read.value("target", options.target, "'htp' or None");
  read.value("percentile", options.percentile, "a number");
  read.value("activation_bits", options.activation_bits, "8 or 16");
  read.value("weight_bits", options.weight_bits, "4 or 8");
  read.value("error_budget", options.error_budget, "a number");
  read.value("overrides", options.overrides, "a path");
  read.value("encodings_in", options.encodings_in, "a path");
  read.value("encodings_out", options.encodings_out, "a path");
  read.flag("equalize", options.equalize);
  read.flag("smooth", options.smooth);
  read.flag("compensate_rounding", options.compensate_rounding);
  read.flag("correct_bias", options.correct_bias);
  read.choice("method", options.method, {"minmax", "percentile", "entropy", "enhanced"});
  read.choice("prefer", options.prefer, {"speed", "size"});
  return options;
}

SessionOptions to_session_options(const nb::dict& arguments) {
  const Reader read{arguments};
  SessionOptions options{.shapes = as_shapes(arguments["shapes"])};
  read_plan_options(read, options);
  read_cpu_options(read, options);
  read.value("cache_dir", options.cache_dir, "a path");
  read.choice("gpu_precision", options.gpu_precision, {"auto", "float32", "float16"});
  read.value("seed", options.seed, "a whole number from 0 to 2**64 - 1");
  return options;
}

}  // namespace edgewise::python
