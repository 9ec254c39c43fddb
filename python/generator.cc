#include "generator.h"

#include "arrays.h"
#include "gil.h"

namespace edgewise::python {
namespace {

/// A Generator that speaks in Python objects.
class GuardedGenerator {
 public:
  explicit GuardedGenerator(const nb::dict& arguments) {
    const std::filesystem::path path = to_path(arguments["model"], "model");
    const GeneratorOptions options = to_generator_options(arguments);
    without_gil([&] { generator_.emplace(path, options); });
  }

  /// For what never changes.
  const Generator& fixed() const { return *generator_; }

  /// Calls `body` without the GIL. It has one sequence, so threads cannot take turns.
  template <typename Body>
  auto use(const Body& body) {
    if (std::exchange(is_busy_, true)) {
      throw InputError("the generator is in use; give each thread one of its own");
    }
    const std::unique_ptr<bool, void (*)(bool*)> release(&is_busy_,
                                                         [](bool* flag) { *flag = false; });
    decltype(body(*generator_)) result;
    without_gil([&] { result = body(*generator_); });
    return result;
  }

 private:
  std::optional<Generator> generator_;
  bool is_busy_ = false;  ///< The GIL guards it.
};

std::vector<int32_t> encode_chat(const GuardedGenerator& self, nb::handle messages,
                                 nb::handle variables) {
  return self.fixed().encode_chat(to_text(messages, "messages"), to_text(variables, "variables"));
}

nb::object feed(GuardedGenerator& self, nb::handle given, bool all_logits) {
  const std::vector<int32_t> ids = to_ids(given, "ids");
  const int64_t rows = all_logits ? std::ssize(ids) : 1;
  return to_numpy(self.use([&](Generator& generator) {
    const std::span<const float> logits = generator.feed(ids, rows);
    std::vector<int64_t> shape = {generator.vocabulary_size()};
    if (all_logits) shape.insert(shape.begin(), rows);
    return NamedTensor{"logits", copy_tensor({"logits", DType::kFloat32, shape, logits.data()})};
  }));
}

void start(GuardedGenerator& self, nb::handle given, const nb::dict& arguments) {
  const std::vector<int32_t> ids = to_ids(given, "prompt");
  const Sampling sampling = to_sampling(arguments);
  self.use([&](Generator& generator) { return generator.start(ids, sampling), true; });
}

void rewind(GuardedGenerator& self, nb::handle given) {
  int64_t count = 0;
  if (!nb::try_cast(given, count)) reject(given, "count", "a number of tokens");
  self.use([&](Generator& generator) { return generator.rewind(count), true; });
}

nb::str quantize_language_model(const nb::dict& arguments) {
  const std::filesystem::path model = to_path(arguments["model"], "model");
  const std::filesystem::path output = to_path(arguments["output"], "output");
  const QuantizeOptions given = to_quantize_options(arguments);
  DecoderQuantizeOptions options{given.weight_bits, {}, given.on_progress, given.on_notice};
  const nb::object samples = arguments["samples"];
  if (nb::isinstance<nb::str>(samples)) {
    options.texts = {to_text(samples, "samples")};
  } else if (!samples.is_none()) {
    if (!nb::hasattr(samples, "__iter__")) reject(samples, "samples", "an iterable of str");
    for (const nb::handle text : samples) options.texts.push_back(to_text(text, "each sample"));
    if (options.texts.empty()) throw InputError("there are no samples; give texts, or None");
  }
  DecoderQuantizeReport report;
  without_gil([&] { report = quantize_decoder(model, output, options); });
  return message_to_python(quantize_json(report));
}

std::vector<int32_t> copy_ids(std::span<const int32_t> ids) { return {ids.begin(), ids.end()}; }

}  // namespace

void define_language_models(nb::module_& module) {
  using Self = GuardedGenerator;
  module.def(
      "is_language_model",
      [](nb::handle path) { return is_language_model(to_path(path, "model")); },
      nb::arg("path").none());
  module.def("quantize_decoder", quantize_language_model);
  nb::class_<Self>(module, "Generator")
      .def(nb::init<const nb::dict&>())
      .def(
          "encode",
          [](Self& self, nb::handle text) { return self.fixed().encode(to_text(text, "text")); },
          nb::arg("text").none())
      .def("encode_chat", encode_chat)
      .def(
          "decode",
          [](Self& self, nb::handle ids) { return self.fixed().decode(to_ids(ids, "ids")); },
          nb::arg("ids").none())
      .def("feed", feed, nb::arg("ids").none(), nb::arg("all_logits"))
      .def("rewind", rewind, nb::arg("count").none())
      .def("start", start, nb::arg("ids").none(), nb::arg("arguments"))
      .def("next", [](Self& self) { return self.use(std::mem_fn(&Generator::next)); })
      .def("tokens",
           [](Self& self) { return self.use([](Generator& g) { return copy_ids(g.tokens()); }); })
      .def("context", [](Self& self) { return self.fixed().context(); })
      .def("threads", [](Self& self) { return self.fixed().threads(); })
      .def("stop_tokens", [](Self& self) { return copy_ids(self.fixed().stop_tokens()); })
      .def("plan_json",
           [](Self& self) { return name_to_python(self.use(std::mem_fn(&Generator::plan_json))); })
      .def("profile_json", [](Self& self, bool of_decode) {
        return name_to_python(self.use([&](Generator& g) {
          return g.profile_json(of_decode ? Phase::kDecode : Phase::kPrefill);
        }));
      });
}

}  // namespace edgewise::python
