#include "run.h"

#include <cmath>

#include "edgewise/report.h"
#include "files/top_k.h"
#include "flags.h"

namespace edgewise::cli {
namespace {

constexpr int kDefaultTopK = 5;

/// Runs again and again after the first run, since percentiles need samples.
void repeat(HostedSession& session, std::optional<int> runs) {
  constexpr Repeats kUsual{.most = 99, .milliseconds = 2000, .least = 9};
  session.time_runs(runs ? Repeats{*runs - 1} : kUsual);
}

Json ranking_json(const Ranking& ranking) {
  Json classes = Json::array();
  for (size_t item = 0; item < ranking.items.size(); ++item) {
    for (const RankedClass& entry : ranking.items[item]) {
      classes.push_back({{"output", ranking.output},
                         {"item", item},
                         {"index", entry.index},
                         {"label", entry.label},
                         {"score", entry.score},
                         {"probability", entry.probability}});
    }
  }
  return classes;
}

void print_ranking(const Ranking& ranking) {
  for (size_t item = 0; item < ranking.items.size(); ++item) {
    fmt::print("\n");
    if (ranking.items.size() > 1) fmt::print("item {}\n", item);
    for (const RankedClass& entry : ranking.items[item]) {
      const std::string value = std::isnan(entry.probability)
                                    ? fmt::format("{}", entry.score)
                                    : fmt::format("{:.2f}%", 100 * entry.probability);
      const std::string name = entry.label.empty() ? "" : without_controls(entry.label) + "  ";
      fmt::print("{:>8}  {}(class {})\n", value, name, entry.index);
    }
  }
}

}  // namespace

Json output_json(const TensorView& output, const Json& file) {
  return {{"name", output.name},
          {"dtype", name_of(output.dtype)},
          {"shape", std::vector(output.shape.begin(), output.shape.end())},
          {"file", file}};
}

void define(CLI::App& app, RunCommand& command) {
  app.description("Run a model on tensors or images");
  app.footer(R"(Examples:
  edgewise run resnet18.ewm --input cat.jpg --labels imagenet.txt
  edgewise run model.onnx --input ids=ids.npy --input mask=mask.raw --output-dir out
  edgewise run model.ewm --input-list list.txt --output-dir out)");
  add_model_flags(app, command.model);
  add_input_flags(app, command.inputs);
  app.add_option("--output-dir", command.output_dir, "Write the outputs to DIR/Result_N")
      ->type_name("DIR");
  add_choice<TensorFormat>(app, "--output-format", "raw|npy", command.output_format,
                           "Their format (default: raw)")
      ->needs("--output-dir");
  app.add_option("--labels", command.labels, "Name the best classes; one label a line")
      ->type_name("FILE");
  add_number(app, "--top-k", command.top_k, "How many classes to print (default: 5)", 1);
  app.add_flag("--profile", command.session.profile, "Time each step; write DIR/profile.json")
      ->needs("--output-dir");
  add_number(app, "--runs", command.runs, "Runs to profile (default: 10 to 100, in about 2 s)", 1)
      ->needs("--profile");
  add_input_list_flag(app, command.input_list)
      ->needs("--output-dir")
      ->excludes("--input", "--labels", "--top-k", "--runs");
  add_session_flags(app, command.session);
  add_device_flag(app, command.device);
}

void execute(const RunCommand& command) {
  if (!command.input_list.empty()) return run_input_list(command);
  const Connection host(command.device);
  const auto opened =
      host->open_session(command.model.path, session_options(command.model, command.session));
  HostedSession& session = *opened;
  const Inputs inputs = read_inputs(session, command.model.path, command.inputs, IfMissing::kFail);
  session.set_inputs({inputs.views()});
  session.prepare();
  const std::span<const TensorView> outputs = session.run();
  const double load_ms = session.status().load_ms, latency_ms = session.status().latency_ms;

  // Ranking can fail, so it comes before anything is written.
  Json json = {{"outputs", Json::array()}};
  std::optional<Ranking> ranking;
  if (command.top_k || !command.labels.empty()) {
    ranking = rank_classes(outputs, command.labels, command.top_k.value_or(kDefaultTopK));
    json["top_k"] = ranking_json(*ranking);
  }
  json.update({{"load_ms", load_ms}, {"latency_ms", latency_ms}, {"threads", session.threads()}});

  std::optional<Results> results;
  if (!command.output_dir.empty()) results.emplace(command, 1, output_names(session), inputs.files);
  if (command.session.profile) repeat(session, command.runs);
  std::string listing;
  for (const TensorView& output : outputs) {
    const std::string file = results ? results->add(0, output) : "";
    json["outputs"].push_back(output_json(output, results ? Json(file) : Json()));
    listing += fmt::format("{}: {}{}\n", without_controls(output.name),
                           type_name(output.dtype, output.shape),
                           results ? " -> " + without_controls(file) : "");
  }
  const std::string profile = results ? results->commit(session, json) : "";
  results.reset();

  if (command.json) return print_json(host.with_traffic(json));
  fmt::print("{}", listing);
  if (ranking) print_ranking(*ranking);
  fmt::print("\nload {:.2f} ms, latency {:.2f} ms (first run, {})\n{}{}", load_ms, latency_ms,
             counted(session.threads(), "thread"), host.traffic_line("on "), profile);
}

CLI::App& add_run(CLI::App& parent) { return add_command<RunCommand>(parent, "run"); }

}  // namespace edgewise::cli
