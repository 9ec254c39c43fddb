#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/stopwatch.h"
#include "console.h"
#include "inputs.h"
#include "model.h"
#include "report/text.h"
#include "results.h"
#include "run.h"
#include "top_k.h"

namespace edgewise::cli {
namespace {

constexpr int kDefaultTopK = 5;

struct RunResult {
  std::span<const TensorView> outputs;
  std::vector<std::string> files;  // One for each output, or none.
  std::optional<Ranking> ranking;
  double load_ms = 0;
  double latency_ms = 0;
  int threads = 0;
  Results::Profile profile;
};

/// Runs again and again after the first run, since percentiles need samples.
void repeat(Session& session, const Inputs& inputs, std::optional<int> runs) {
  constexpr int kFewestRuns = 10, kMostRuns = 100;
  constexpr double kPatienceMs = 2000;
  const Stopwatch stopwatch;
  for (int done = 1; done < runs.value_or(kMostRuns); ++done) {
    if (!runs && done >= kFewestRuns && stopwatch.milliseconds() > kPatienceMs) return;
    session.run(inputs.views());
  }
}

void write_result(const RunCommand& command, Session& session, const Inputs& inputs,
                  RunResult& result) {
  Results results(command, 1, output_names(session), inputs.files());
  if (command.session.profile) repeat(session, inputs, command.runs);
  for (const TensorView& output : result.outputs) result.files.push_back(results.add(0, output));
  result.profile = results.commit(session);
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

Json result_json(const RunResult& result) {
  Json json = {{"outputs", Json::array()}};
  for (size_t i = 0; i < result.outputs.size(); ++i) {
    const TensorView& output = result.outputs[i];
    json["outputs"].push_back({{"name", output.name},
                               {"dtype", name_of(output.dtype)},
                               {"shape", std::vector(output.shape.begin(), output.shape.end())},
                               {"file", result.files.empty() ? Json() : Json(result.files[i])}});
  }
  if (result.ranking) json["top_k"] = ranking_json(*result.ranking);
  json["load_ms"] = result.load_ms;
  json["latency_ms"] = result.latency_ms;
  json["threads"] = result.threads;
  if (!result.profile.file.empty()) json["profile"] = result.profile.file;
  return json;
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

void print_result(const RunResult& result) {
  for (size_t i = 0; i < result.outputs.size(); ++i) {
    const TensorView& output = result.outputs[i];
    fmt::print("{}: {}{}{}\n", without_controls(output.name), name_of(output.dtype),
               to_string(output.shape),
               result.files.empty() ? "" : " -> " + without_controls(result.files[i]));
  }
  if (result.ranking) print_ranking(*result.ranking);
  fmt::print("\nload {:.2f} ms, latency {:.2f} ms (first run, {})\n", result.load_ms,
             result.latency_ms, counted(result.threads, "thread"));
  fmt::print("{}", result.profile.summary);
}

}  // namespace

void define(Flags& flags, RunCommand& command) {
  flags.describe("Run a model on tensors or photos", R"(Examples:
  edgewise run resnet18.ewm --input cat.jpg --labels imagenet.txt
  edgewise run model.onnx --input ids=ids.npy --input mask=mask.raw --output-dir out
  edgewise run model.ewm --input-list list.txt --output-dir out)");
  add_model_flags(flags, command.model);
  add_input_flags(flags, command.inputs);
  flags.text("--output-dir", "DIR", "Write the outputs to DIR/Result_N", command.output_dir);
  flags
      .choice<TensorFormat>("--output-format", "raw|npy", "Their format (default: raw)",
                            command.output_format)
      .needs("--output-dir");
  flags.text("--labels", "FILE", "Name the best classes; one label a line", command.labels);
  flags.count("--top-k", "How many classes to print (default: 5)", command.top_k, 1);
  flags.toggle("--profile", "Time each step; write DIR/profile.json", command.session.profile)
      .needs("--output-dir");
  flags.count("--runs", "Runs to profile (default: 10 to 100, in about 2 s)", command.runs, 1)
      .needs("--profile");
  Flag list = add_input_list_flag(flags, command.input_list).needs("--output-dir");
  for (const char* flag : {"--input", "--labels", "--top-k", "--runs"}) list.excludes(flag);
  add_session_flags(flags, command.session);
}

void execute(const RunCommand& command) {
  if (!command.input_list.empty()) return run_input_list(command);
  LoadedModel model = load_model(command.model, command.session);
  const Inputs inputs(model.session, command.model.path, command.inputs, IfMissing::kFail);
  model.prepare(inputs.views());

  RunResult result{.load_ms = model.load_ms, .threads = model.session.threads()};
  const Stopwatch stopwatch;
  result.outputs = model.session.run(inputs.views());
  result.latency_ms = stopwatch.milliseconds();

  // Ranking can fail, so it comes before anything is written.
  if (command.top_k || !command.labels.empty()) {
    result.ranking =
        rank_classes(result.outputs, command.labels, command.top_k.value_or(kDefaultTopK));
  }
  if (!command.output_dir.empty()) write_result(command, model.session, inputs, result);

  if (command.json) {
    print_json(result_json(result));
  } else {
    print_result(result);
  }
}

std::function<void()> run_command(Flags& flags) { return make_command<RunCommand>(flags); }

}  // namespace edgewise::cli
