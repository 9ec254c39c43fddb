#include "evaluation.h"

#include <fmt/core.h>

#include "device.h"
#include "feeds.h"
#include "gil.h"

namespace edgewise::python {
namespace {

/// Two sessions that run on the same samples. Create, use and destroy it with the GIL held.
class SessionPair {
 public:
  explicit SessionPair(const nb::dict& arguments) {
    const SessionOptions options = to_evaluated_session_options(arguments);
    models_ = {{to_path(arguments["reference"], "reference"), reference_options(options)},
               {to_path(arguments["other"], "other"), options}};
    const ImageSettings given = to_image_settings(arguments);
    const OfBoth<DeviceArgument> devices = {{}, DeviceArgument(arguments)};
    without_gil([&] {
      for (const size_t side : {0, 1}) {
        hosts_[side] = devices[side].open();
        sessions_[side] = hosts_[side]->open_session(models_[side].path, models_[side].options);
      }
    });
    for (const size_t side : {0, 1}) {
      const HostedSession &own = *sessions_[side], &peer = *sessions_[1 - side];
      models_[side].image = image_settings_for(own.image_settings(), peer.image_settings(), given);
      takes_[side] = inputs_for(own.inputs(), peer.inputs());
    }
  }

  const OfBoth<EvaluatedModel>& models() const { return models_; }

  /// The result lasts until the next call.
  OfBoth<ModelRun> run(nb::handle sample) {
    for (const size_t side : {0, 1}) feed(side, sample);
    OfBoth<ModelRun> runs;
    without_gil([&] {
      for (const size_t side : {0, 1})
        runs[side] = {views_[side], sessions_[side]->run(views_[side])};
    });
    return runs;
  }

 private:
  void feed(size_t side, nb::handle sample) {
    if (side == 1 && models_.other.image == models_.reference.image) {
      if (auto matched = match_inputs(views_.reference, takes_.other, /*converts_floats=*/true)) {
        feeds_.other.clear();
        for (const MatchedTensor& each : *matched) {
          feeds_.other.push_back({each.info.name, copy_tensor(each.view())});
        }
        views_.other = views_of(feeds_.other);
        return;
      }
    }
    feeds_[side] = to_feeds(sample, "it", {takes_[side], models_[side].image});
    views_[side] = views_of(feeds_[side]);
  }

  OfBoth<EvaluatedModel> models_;
  OfBoth<std::unique_ptr<Host>> hosts_;
  OfBoth<std::unique_ptr<HostedSession>> sessions_;
  OfBoth<std::vector<TensorInfo>> takes_;
  OfBoth<std::vector<NamedTensor>> feeds_;
  OfBoth<std::vector<TensorView>> views_;
};

/// The file of a sample that has a Pillow image which was opened from one. Empty for any other.
std::filesystem::path image_file_in(nb::handle sample) {
  for (const auto [name, value] : to_dict(sample, "it", "a dict of names to arrays")) {
    std::filesystem::path file;
    if (is_pillow_image(value) && nb::try_cast(nb::getattr(value, "filename", nb::none()), file)) {
      return file;
    }
  }
  return {};
}

void add_samples(const nb::dict& arguments, SessionPair& sessions, Evaluator& evaluator) {
  const nb::object samples = iterate_samples(arguments["samples"]);
  const std::optional<std::vector<std::filesystem::path>> names = to_sample_names(arguments);
  for (const auto& name : names.value_or(std::vector<std::filesystem::path>()))
    evaluator.expect(name);
  size_t count = 0;
  while (const nb::object sample = next_of(samples)) {
    const std::string label = fmt::format("sample {}", ++count);
    std::filesystem::path file;
    OfBoth<ModelRun> runs;
    in_sample(label, [&] {
      if (names && count > names->size()) throw InputError("there are fewer names than samples");
      file = names ? (*names)[count - 1] : image_file_in(sample);
      runs = sessions.run(sample);
    });
    without_gil([&] { evaluator.add(file.empty() ? label : file.string(), file, runs); });
  }
  if (names && count < names->size()) throw InputError("there are more names than samples");
}

}  // namespace

nb::str evaluate_models(const nb::dict& arguments) {
  const EvaluateOptions options = to_evaluate_options(arguments);
  SessionPair sessions(arguments);
  std::optional<AtomicFile> page;
  if (!arguments["html"].is_none()) {
    const std::filesystem::path html = to_path(arguments["html"], "html");
    FileGuard files;
    for (const size_t side : {0, 1}) {
      files.reads_model(sessions.models()[side].path, weight_files(sessions.models()[side].path));
    }
    files.reads(options.truth, "the truth");
    files.writes(html, FileFormat::kHtml);
    page.emplace(html);
  }

  Evaluator evaluator(sessions.models(), options);
  add_samples(arguments, sessions, evaluator);
  EvaluationReport report;
  without_gil([&] { report = evaluator.finish(); });
  if (page) {
    page->write(evaluation_page(report));
    page->commit();
  }
  return message_to_python(evaluation_json(report));
}

}  // namespace edgewise::python
