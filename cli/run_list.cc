// `run --input-list`.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/median.h"
#include "base/stopwatch.h"
#include "console.h"
#include "formats/data/preprocess.h"
#include "formats/timings/profile_json.h"
#include "model.h"
#include "profile_file.h"
#include "progress_bar.h"
#include "report/text.h"
#include "run.h"
#include "samples.h"

namespace edgewise::cli {
namespace {

/// Reads every file, so that a bad one stops the command before anything is written.
void check(Samples& samples, const Session& session, const std::string& list) {
  for (const std::string& name : samples.list().output_tensors) {
    require(std::ranges::count(session.outputs(), name, &TensorInfo::name) > 0,
            "{}: its '%' line names '{}', but the model's outputs are {}", list,
            without_controls(name), describe(session.outputs()));
  }
  for (size_t i = 0; i < samples.size(); ++i) samples.read(i);
}

/// Which of the lines that ran together a result is for.
struct Item {
  size_t index;
  size_t count;
};

/// Writes the outputs that are `wanted`, or all if none is, and lists them. One that has a row for
/// each line is cut to the item's.
Json write_outputs(std::span<const TensorView> outputs, const std::vector<std::string>& wanted,
                   const Item& item, OutputFolder folder) {
  Json written = Json::array();
  for (TensorView output : outputs) {
    if (!wanted.empty() && std::ranges::count(wanted, output.name) == 0) continue;
    TensorType type{output.dtype, Shape(output.shape)};
    if (type.rank() > 0 && std::cmp_equal(type.shape[0], item.count)) {
      type.shape[0] = 1;
      output.shape = type.shape;
      output.data = static_cast<const std::byte*>(output.data) + item.index * type.bytes();
    }
    written.push_back({{"name", output.name},
                       {"dtype", name_of(output.dtype)},
                       {"shape", std::vector(output.shape.begin(), output.shape.end())},
                       {"file", folder.add(output).string()}});
  }
  folder.commit();
  return written;
}

}  // namespace

void run_input_list(const RunCommand& command) {
  LoadedModel model = load_model(command.model, command.session);
  Session& session = model.session;
  Samples samples(command.input_list, session.inputs(),
                  {.image = overridden(session.image_settings(), command.inputs.image),
                   .raw_layout = command.inputs.raw_layout,
                   .is_from_list = true});
  check(samples, session, command.input_list);

  const std::filesystem::path root = command.output_dir;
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
    const InputList& list = samples.list();
    for (Item item{0, samples.lines_per_inference()};
         item.index < item.count && results.size() < list.entries.size(); ++item.index) {
      const size_t line = results.size();
      results.push_back({{"source", samples.line_label(line)},
                         {"outputs", write_outputs(outputs, list.output_tensors, item,
                                                   {root / fmt::format("Result_{}", line),
                                                    command.output_format})},
                         {"latency_ms", latencies.back()}});
    }
    progress.update(static_cast<double>(i + 1) / static_cast<double>(samples.size()));
  }
  progress.clear();

  Json json = {{"results", std::move(results)},
               {"load_ms", model.load_ms},
               {"latency_ms", median(latencies)},
               {"threads", session.threads()}};
  std::string profile_summary;
  if (command.session.profile) {
    json["profile"] = (root / kProfileFileName).string();
    profile_summary = save_profile(session, root / kProfileFileName);
  }
  if (command.json) return print_json(json);
  fmt::print("wrote {} to {}\n\nload {:.2f} ms, latency {:.2f} ms (median, {})\n{}",
             counted(json["results"].size(), "result"),
             without_controls((root / "Result_*").string()), model.load_ms, median(latencies),
             counted(session.threads(), "thread"), profile_summary);
}

}  // namespace edgewise::cli
