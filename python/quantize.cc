#include "quantize.h"

#include "arguments.h"
#include "arrays.h"
#include "base/error.h"
#include "base/file.h"
#include "edgewise/file_guard.h"
#include "edgewise/quantize.h"
#include "gil.h"
#include "report/quantize_report.h"
#include "text.h"

namespace edgewise::python {
namespace {

/// Create and destroy it with the GIL held. It takes the GIL for each sample.
class IteratorStream final : public SampleStream {
 public:
  explicit IteratorStream(nb::handle samples) {
    // A lone dict and a path are iterable too, but not as meant.
    const bool is_iterable = nb::hasattr(samples, "__iter__") || PySequence_Check(samples.ptr());
    require(is_iterable && !nb::hasattr(samples, "keys") && !nb::isinstance<nb::str>(samples),
            "samples must be an iterable of dicts of names to arrays, not {}", describe(samples));
    iterator_ = nb::iter(samples);
  }

  std::optional<Sample> next() override {
    const nb::gil_scoped_acquire gil;
    arrays_.clear();
    const nb::object item = nb::steal(PyIter_Next(iterator_.ptr()));
    if (PyErr_Occurred() != nullptr) nb::raise_python_error();
    if (!item.is_valid()) return std::nullopt;

    Sample sample{fmt::format("sample {}", ++count_)};
    in_context(sample.label, [&] {
      for (const auto [name, value] : to_dict(item, "it", "a dict of names to arrays")) {
        arrays_.emplace_back(name_from_python(name), value);
      }
    });
    for (const InputArray& array : arrays_) sample.inputs.push_back(array.view());
    return sample;
  }

 private:
  nb::object iterator_;
  std::vector<InputArray> arrays_;
  int64_t count_ = 0;
};

QuantizeOptions to_quantize_options(const nb::kwargs& arguments) {
  QuantizeOptions options = {.image = to_image_settings(arguments), .on_notice = print_notice};
  options.on_progress = [](std::string_view, double) { raise_pending_signals(); };
  read(arguments, "target", options.target, "'htp' or None");
  read(arguments, "percentile", options.percentile, "a number");
  read(arguments, "activation_bits", options.activation_bits, "8 or 16");
  read(arguments, "weight_bits", options.weight_bits, "4 or 8");
  read(arguments, "overrides", options.overrides, "a path");
  read(arguments, "encodings_in", options.encodings_in, "a path");
  read(arguments, "encodings_out", options.encodings_out, "a path");
  read(arguments, "equalize", options.equalize, "True or False");
  read(arguments, "smooth", options.smooth, "True or False");
  read(arguments, "compensate_rounding", options.compensate_rounding, "True or False");
  read(arguments, "correct_bias", options.correct_bias, "True or False");
  if (const auto value = given(arguments, "shapes")) options.shapes = as_shapes(*value);
  if (const auto value = given(arguments, "method")) {
    options.method = range_method(as<std::string>(*value, "method", "the name of a method"));
  }
  if (const auto value = given(arguments, "error_budget")) {
    options.error_budget = as<double>(*value, "error_budget", "a number");
  }
  read_choice(arguments, "prefer", options.prefer, {"speed", "size"});
  return options;
}

}  // namespace

nb::str quantize_model(nb::handle model, nb::handle output, nb::handle samples,
                       const nb::kwargs& arguments) {
  const std::filesystem::path model_path = to_path(model, "model");
  const std::filesystem::path output_path = to_path(output, "output");
  const QuantizeOptions options = to_quantize_options(arguments);
  std::optional<AtomicFile> page;
  if (const nb::object html = arguments["html"]; !html.is_none()) {
    const std::filesystem::path path = to_path(html, "html");
    FileGuard files;
    add_quantize_files(files, model_path, output_path, options);
    files.writes(path, FileFormat::kHtml);
    page.emplace(path);
  }

  IteratorStream stream(samples);
  const QuantizeReport report = [&] {
    const ReleasedGil released;
    return quantize(model_path, output_path, stream, options);
  }();
  if (page) {
    page->write(quantize_page(report, model_path.filename().string()));
    page->commit();
  }
  return message_to_python(quantize_json(report));
}

}  // namespace edgewise::python
