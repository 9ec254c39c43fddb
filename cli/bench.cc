#include <sys/resource.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/stopwatch.h"
#include "compiler/file_guard.h"
#include "console.h"
#include "inputs.h"
#include "model.h"
#include "profile_file.h"
#include "report/statistics.h"
#include "shared_flags.h"

namespace edgewise::cli {
namespace {

struct BenchCommand {
  ModelFlags model;
  SessionOptions session;
  InputFlags inputs;
  int runs = 50;
  int warmup = 5;
  std::string profile;
  bool json = false;
};

struct BenchResult {
  int threads = 0;
  double load_ms = 0;
  double first_run_ms = 0;
  Summary latency_ms;
  int64_t peak_rss_bytes = 0;
};

int64_t peak_rss_bytes() {
  // getrusage() is second best: its peak includes the process that forked this one.
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    constexpr std::string_view kField = "VmHWM:";
    if (line.starts_with(kField)) return std::stoll(line.substr(kField.size())) * 1024;
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return int64_t{usage.ru_maxrss} * 1024;
}

std::vector<double> time_runs(Session& session, const Inputs& inputs, int runs) {
  std::vector<double> samples(runs);
  Stopwatch stopwatch;
  for (double& sample : samples) {
    session.run(inputs.views());
    sample = stopwatch.lap();
  }
  return samples;
}

Json result_json(const BenchResult& result) {
  const Summary& latency = result.latency_ms;
  return {{"threads", result.threads},
          {"load_ms", result.load_ms},
          {"first_run_ms", result.first_run_ms},
          {"latency_ms",
           {{"count", latency.count},
            {"min", latency.min},
            {"p10", latency.p10},
            {"p50", latency.p50},
            {"p90", latency.p90},
            {"max", latency.max},
            {"mean", latency.mean}}},
          {"peak_rss_bytes", result.peak_rss_bytes}};
}

void print_result(const BenchResult& result, const Inputs& inputs) {
  const Summary& latency = result.latency_ms;
  fmt::print("inputs     {}\n", describe(inputs.infos()));
  fmt::print("threads    {}\n", result.threads);
  fmt::print("load       {:.3f} ms\n", result.load_ms);
  fmt::print("first run  {:.3f} ms\n", result.first_run_ms);
  fmt::print("latency    {:.3f} ms (p50 of {} runs)\n", latency.p50, latency.count);
  fmt::print("           min {:.3f}, p10 {:.3f}, mean {:.3f}, p90 {:.3f}, max {:.3f}\n",
             latency.min, latency.p10, latency.mean, latency.p90, latency.max);
  fmt::print("peak RSS   {:.1f} MB\n", result.peak_rss_bytes / 1e6);
}

void define(Flags& flags, BenchCommand& command) {
  flags.describe("Measure load time, latency and memory; inputs not given are random",
                 "Example:\n  edgewise bench resnet18.ewm --threads 1 --runs 200");
  add_model_flags(flags, command.model);
  add_input_flags(flags, command.inputs);
  flags.count("--runs", fmt::format("Timed runs (default: {})", command.runs), command.runs, 1);
  flags.count("--warmup", fmt::format("Untimed runs after the first (default: {})", command.warmup),
              command.warmup, 0);
  flags.text("--profile", "FILE", "Time each step too, and write the profile", command.profile);
  add_session_flags(flags, command.session);
}

void check_profile_file(const BenchCommand& command) {
  FileGuard files;
  files.reads_model(command.model.path, weight_files(command.model.path));
  for (const std::string& flag : command.inputs.files) {
    // Names and paths may both hold a '=', so the file of NAME=FILE can start after any.
    size_t start = 0;
    do {
      files.reads(flag.substr(start), "one of the inputs");
      start = flag.find('=', start) + 1;
    } while (start != 0);
  }
  files.writes(command.profile, FileFormat::kJson);
}

void execute(const BenchCommand& command) {
  if (!command.profile.empty()) check_profile_file(command);
  SessionOptions options = command.session;
  options.profile = !command.profile.empty();
  LoadedModel model = load_model(command.model, options);
  const Inputs inputs(model.session, command.model.path, command.inputs, IfMissing::kRandom);
  model.prepare(inputs.views());

  BenchResult result{.threads = model.session.threads(), .load_ms = model.load_ms};
  result.first_run_ms = time_runs(model.session, inputs, 1).front();
  time_runs(model.session, inputs, command.warmup);
  result.latency_ms = summarize(time_runs(model.session, inputs, command.runs));
  result.peak_rss_bytes = peak_rss_bytes();
  const std::string summary = options.profile ? save_profile(model.session, command.profile) : "";

  if (command.json) {
    print_json(result_json(result));
  } else {
    print_result(result, inputs);
    fmt::print("{}", summary);
  }
}

}  // namespace

std::function<void()> bench_command(Flags& flags) { return make_command<BenchCommand>(flags); }

}  // namespace edgewise::cli
