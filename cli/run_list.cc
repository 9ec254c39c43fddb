// `run --input-list`.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/median.h"
#include "base/stopwatch.h"
#include "console.h"
#include "formats/data/preprocess.h"
#include "line_splitter.h"
#include "model.h"
#include "progress_bar.h"
#include "report/text.h"
#include "results.h"
#include "run.h"
#include "samples.h"

namespace edgewise::cli {
namespace {

/// Those that the list's '%' line names, or else all.
std::vector<std::string> wanted_outputs(const Session& session, const InputList& list,
                                        const std::string& path) {
  std::vector<std::string> names = output_names(session);
  const std::vector<std::string>& wanted = list.output_tensors;
  for (const std::string& name : wanted) {
    require(std::ranges::count(names, name) > 0,
            "{}: its '%' line names '{}', but the model's outputs are {}", path,
            without_controls(name), describe(session.outputs()));
  }
  std::erase_if(names, [&](const std::string& name) {
    return !wanted.empty() && std::ranges::count(wanted, name) == 0;
  });
  return names;
}

std::vector<std::filesystem::path> files_of(const InputList& list) {
  std::vector<std::filesystem::path> files;
  for (const InputList::Entry& entry : list.entries) {
    files.insert(files.end(), entry.files.begin(), entry.files.end());
  }
  return files;
}

/// `output`'s elements, which it does not keep alive.
Tensor borrowed(const TensorView& output) {
  const TensorType type{output.dtype, Shape(output.shape)};
  return {type,
          Layout::identity(type.count()),
          {std::shared_ptr<void>(), static_cast<const std::byte*>(output.data)}};
}

Json write_output(Results& results, size_t line, std::string_view name, const Tensor& output) {
  return {{"name", name},
          {"dtype", name_of(output.dtype())},
          {"shape", to_ints(output.shape())},
          {"file", results.add(line, {name, output.dtype(), output.shape(), output.storage()})}};
}

}  // namespace

void run_input_list(const RunCommand& command) {
  LoadedModel model = load_model(command.model, command.session);
  Session& session = model.session;
  Samples samples(command.input_list, command.model.path, session.inputs(),
                  {.image = overridden(session.image_settings(), command.inputs.image)},
                  command.inputs.raw_layouts, command.output_dir);
  const size_t lines = samples.list().entries.size();
  const std::vector<std::string> wanted =
      wanted_outputs(session, samples.list(), command.input_list);
  std::optional<LineSplitter> splitter;
  if (samples.lines_per_inference() > 1) splitter.emplace(command, wanted);
  // A bad file, or an output that cannot be split, stops the command before the long work.
  for (size_t i = 0; i < samples.size(); ++i) {
    const std::span<const TensorView> inputs = samples.read(i);
    if (splitter) splitter->splits_for(inputs);
  }

  Results folder(command, lines, wanted, files_of(samples.list()));
  Json results = Json::array();
  std::vector<double> latencies;
  ProgressBar progress("running");
  for (size_t i = 0; i < samples.size(); ++i) {
    const std::span<const TensorView> inputs = samples.read(i);
    const std::span<const TensorView> outputs = in_context(samples.label(i), [&] {
      model.prepare(inputs);
      const Stopwatch stopwatch;
      const std::span<const TensorView> views = session.run(inputs);
      latencies.push_back(stopwatch.milliseconds());
      return views;
    });
    for (size_t item = 0; item < samples.lines_per_inference() && results.size() < lines; ++item) {
      const size_t line = results.size();
      Json written = Json::array();
      for (const std::string& name : wanted) {
        Tensor output = borrowed(*std::ranges::find(outputs, name, &TensorView::name));
        if (splitter) output = batch_part(splitter->splits_for(inputs).at(name), output, item);
        written.push_back(write_output(folder, line, name, output));
      }
      results.push_back({{"source", samples.line_label(line)},
                         {"outputs", std::move(written)},
                         {"latency_ms", latencies.back()}});
    }
    progress.update(static_cast<double>(i + 1) / static_cast<double>(samples.size()));
  }
  progress.clear();
  const Results::Profile profile = folder.commit(session);

  Json json = {{"results", std::move(results)},
               {"load_ms", model.load_ms},
               {"latency_ms", median(latencies)},
               {"threads", session.threads()}};
  if (!profile.file.empty()) json["profile"] = profile.file;
  if (command.json) return print_json(json);
  const std::filesystem::path root = command.output_dir;
  fmt::print("wrote {} to {}\n\nload {:.2f} ms, latency {:.2f} ms (median, {})\n{}",
             counted(lines, "result"), without_controls((root / "Result_*").string()),
             model.load_ms, median(latencies), counted(session.threads(), "thread"),
             profile.summary);
}

}  // namespace edgewise::cli
