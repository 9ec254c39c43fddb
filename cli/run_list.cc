// `run --input-list`.
#include <algorithm>

#include "connection.h"
#include "edgewise/image.h"
#include "edgewise/report.h"
#include "files/errors.h"
#include "lines.h"
#include "run.h"

namespace edgewise::cli {
namespace {

/// Those that the list's '%' line names, or else all.
std::vector<std::string> wanted_outputs(const HostedSession& session, const InputList& list,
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

}  // namespace

void run_input_list(const RunCommand& command) {
  const Connection host(command.device);
  const auto opened =
      host->open_session(command.model.path, session_options(command.model, command.session));
  HostedSession& session = *opened;
  Samples samples(command.input_list, command.model.path, session.inputs(),
                  {.image = overridden(session.image_settings(), command.inputs.image)},
                  command.inputs.raw_layouts, command.output_dir);
  const size_t lines = samples.list().entries.size();
  const std::vector<std::string> wanted =
      wanted_outputs(session, samples.list(), command.input_list);
  const bool is_batched = samples.lines_per_inference() > 1;
  // A bad file, or an output that cannot be split, stops the command before the long work.
  LineSplitter splitter(command.model.path, command.session, wanted,
                        "leave it out with a '%' line that names the other outputs, ");
  for (size_t i = 0; i < samples.size(); ++i) {
    const Shapes shapes = shapes_of(samples.read(i).infos);
    if (is_batched) splitter.prepare(shapes);
  }

  std::optional<Results> folder(std::in_place, command, lines, wanted, samples.files());
  Json results = Json::array();
  std::vector<double> latencies;
  ProgressBar progress;
  for (size_t i = 0; i < samples.size(); ++i) {
    const Inputs inputs = samples.read(i);
    const std::span<const TensorView> outputs = in_context(samples.label(i), [&] {
      session.set_inputs({inputs.views()});
      session.prepare();
      return session.run();
    });
    latencies.push_back(session.status().latency_ms);
    for (size_t item = 0; item < samples.lines_per_inference() && results.size() < lines; ++item) {
      const size_t line = results.size();
      Json written = Json::array();
      const Inputs parts =
          is_batched ? splitter.parts(shapes_of(inputs.infos), outputs, item) : Inputs();
      const std::vector<TensorView> own = parts.views();
      for (const std::string& name : wanted) {
        const TensorView output =
            *std::ranges::find(is_batched ? own : outputs, name, &TensorView::name);
        written.push_back(output_json(output, folder->add(line, output)));
      }
      results.push_back({{"source", samples.line_label(line)},
                         {"outputs", std::move(written)},
                         {"latency_ms", latencies.back()}});
    }
    progress.update("running", static_cast<double>(i + 1) / static_cast<double>(samples.size()));
  }
  ProgressBar::clear();

  const double latency_ms = summarize(latencies).p50;
  Json json = {{"results", std::move(results)},
               {"load_ms", session.status().load_ms},
               {"latency_ms", latency_ms},
               {"threads", session.threads()}};
  const std::string profile = folder->commit(session, json);
  folder.reset();
  if (command.json) return print_json(host.with_traffic(json));
  const std::filesystem::path root = command.output_dir;
  fmt::print("wrote {} to {}\n\nload {:.2f} ms, latency {:.2f} ms (median, {})\n{}{}",
             counted(lines, "result"), without_controls((root / "Result_*").string()),
             session.status().load_ms, latency_ms, counted(session.threads(), "thread"),
             host.traffic_line("on "), profile);
}

}  // namespace edgewise::cli
