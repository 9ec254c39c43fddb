#include <sys/resource.h>

#include <fstream>

#include "console.h"
#include "edgewise/file_guard.h"
#include "edgewise/report.h"
#include "flags.h"

namespace edgewise::cli {
namespace {

struct BenchCommand {
  ModelFlags model;
  SessionOptions session;
  StreamFlags stream;
  int runs = 50;
  int warmup = 5;
  std::string profile;
  bool json = false;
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

/// Goes round the inferences of `stream`.
std::vector<double> time_runs(Session& session, std::span<const std::vector<TensorView>> stream,
                              size_t runs) {
  std::vector<double> samples(runs);
  for (size_t i = 0; i < runs; ++i) samples[i] = time_run(session, stream[i % stream.size()]);
  return samples;
}

void define(CLI::App& app, BenchCommand& command) {
  app.description("Measure load time, latency and memory; inputs not given are random");
  app.footer("Example:\n  edgewise bench resnet18.ewm --threads 1 --runs 200");
  add_model_path(app, command.model.path);
  add_stream_flags(app, command.model.shapes, command.stream);
  add_number(app, "--runs", command.runs, "Timed runs (default: 50)", 1);
  add_number(app, "--warmup", command.warmup, "Untimed runs after the first (default: 5)", 0);
  app.add_option("--profile", command.profile, "Time each step too, and write the profile")
      ->type_name("FILE");
  add_session_flags(app, command.session);
}

void execute(const BenchCommand& command) {
  SessionOptions options = command.session;
  options.profile = !command.profile.empty();
  LoadedModel model = load_model(command.model, options);
  Session& session = model.session;
  const std::vector<Inputs> stream = read_stream(session, command.model.path, command.stream);
  if (options.profile) {
    FileGuard files;
    files.reads_model(command.model.path, weight_files(command.model.path));
    for (const std::filesystem::path& file : stream[0].files)
      files.reads(file, "one of the inputs");
    files.writes(command.profile, FileFormat::kJson);
  }
  std::vector<std::vector<TensorView>> views;
  for (const Inputs& inputs : stream) views.push_back(inputs.views());
  model.prepare(views[0]);

  const double first_run_ms = time_run(session, views[0]);
  time_runs(session, views, command.warmup);
  // Every inference counts as often as the others.
  const size_t runs = (command.runs + views.size() - 1) / views.size() * views.size();
  const auto [count, min, p10, p50, p90, max, mean] = summarize(time_runs(session, views, runs));
  const int64_t peak_rss = peak_rss_bytes();
  const std::string profile = options.profile ? session.profile_json() : "";
  if (options.profile) write_file(command.profile, profile);

  if (command.json) {
    const Json latency = {{"count", count}, {"min", min}, {"p10", p10},  {"p50", p50},
                          {"p90", p90},     {"max", max}, {"mean", mean}};
    return print_json({{"threads", session.threads()},
                       {"load_ms", model.load_ms},
                       {"first_run_ms", first_run_ms},
                       {"latency_ms", latency},
                       {"peak_rss_bytes", peak_rss}});
  }
  fmt::print("inputs     {}\n", describe(stream));
  fmt::print("threads    {}\n", session.threads());
  fmt::print("load       {:.3f} ms\n", model.load_ms);
  fmt::print("first run  {:.3f} ms\n", first_run_ms);
  fmt::print("latency    {:.3f} ms (p50 of {} runs)\n", p50, count);
  fmt::print("           min {:.3f}, p10 {:.3f}, mean {:.3f}, p90 {:.3f}, max {:.3f}\n", min, p10,
             mean, p90, max);
  fmt::print("peak RSS   {:.1f} MB\n", peak_rss / 1e6);
  if (options.profile) fmt::print("{}", profile_note(profile, command.profile));
}

}  // namespace

CLI::App& add_bench(CLI::App& parent) { return add_command<BenchCommand>(parent, "bench"); }

}  // namespace edgewise::cli
