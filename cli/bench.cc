#include "console.h"
#include "edgewise/file_guard.h"
#include "edgewise/report.h"
#include "flags.h"

namespace edgewise::cli {
namespace {

struct BenchCommand {
  const CLI::App* app = nullptr;
  ModelFlags model;
  SessionOptions session;
  std::string device;
  StreamFlags stream;
  std::optional<int> runs;
  std::optional<int> warmup;
  int64_t prefill = 128;
  int64_t decode = 64;
  std::string profile;
  bool json = false;
};

void define(CLI::App& app, BenchCommand& command) {
  app.description("Measure load time, latency and memory; inputs not given are random");
  command.app = &app;
  app.footer(R"(Examples:
  edgewise bench resnet18.ewm --threads 1 --runs 200
  edgewise bench resnet18.onnx --device ssh://pi@raspberrypi.local
  edgewise bench llm.ewm --prefill 128 --decode 64)");
  add_model_path(app, command.model.path);
  add_stream_flags(app, command.model.shapes, command.stream);
  add_number(app, "--runs", command.runs, "Timed runs (default: 50, or 5 of a language model)", 1);
  add_number(app, "--warmup", command.warmup, "Untimed runs after the first (default: 5, or 0)", 0);
  app.add_option("--profile", command.profile, "Time each step too, and write the profile")
      ->type_name("FILE");
  add_session_flags(app, command.session);
  add_device_flag(app, command.device);
  app.option_defaults()->group(kForLanguageModels);
  add_number(app, "--prefill", command.prefill, "Tokens of the prompt (default: 128)", int64_t{2});
  add_number(app, "--decode", command.decode, "Tokens after it, one by one (default: 64)",
             int64_t{1});
  app.option_defaults()->group("Options");
}

/// The tokens a second of prefill and of decode, for made-up tokens.
std::pair<double, double> time_phases(HostedGenerator& generator, const BenchCommand& command) {
  generator.time_phases(command.prefill, command.decode);
  return {1000.0 * command.prefill / generator.status().prefill_ms,
          1000.0 * command.decode / generator.status().decode_ms};
}

void bench_language_model(const BenchCommand& command, const SessionOptions& options) {
  const std::string& path = command.model.path;
  const auto profile_file = [&](const char* phase) {
    std::filesystem::path file = command.profile;
    return file.replace_extension(phase + file.extension().string());
  };
  const std::array profiles = {std::pair(Phase::kPrefill, profile_file("prefill")),
                               std::pair(Phase::kDecode, profile_file("decode"))};
  if (options.profile) {
    FileGuard files;
    files.reads_model(path, weight_files(path));
    for (const auto& [phase, file] : profiles) files.writes(file, FileFormat::kJson);
  }
  const Connection host(command.device);
  const auto opened = host->open_generator(
      path, generator_options(command.model, options, command.prefill + command.decode));
  HostedGenerator& generator = *opened;
  const double load_ms = generator.status().load_ms;
  for (int i = 0; i <= command.warmup.value_or(0); ++i) time_phases(generator, command);
  std::vector<double> prefill(command.runs.value_or(5)), decode(prefill.size());
  for (size_t i = 0; i < prefill.size(); ++i)
    std::tie(prefill[i], decode[i]) = time_phases(generator, command);
  const int64_t peak_rss = host->peak_memory_bytes();
  std::string notes;
  for (const auto& [phase, file] : std::span(profiles).first(options.profile ? 2 : 0)) {
    const std::string profile = generator.profile_json(phase);
    write_file(file, profile);
    notes += profile_note(profile, file);
  }

  if (command.json) {
    return print_json(host.with_traffic({{"threads", generator.status().threads},
                                         {"load_ms", load_ms},
                                         {"prefill_tokens_per_second", summarize(prefill).p50},
                                         {"decode_tokens_per_second", summarize(decode).p50},
                                         {"peak_rss_bytes", peak_rss}}));
  }
  fmt::print("{}threads    {}\n", host.traffic_line("device     "), generator.status().threads);
  fmt::print("load       {:.3f} ms\n", load_ms);
  fmt::print("prefill    {:.1f} tokens/s ({} tokens, p50 of {})\n", summarize(prefill).p50,
             command.prefill, counted(prefill.size(), "run"));
  fmt::print("decode     {:.1f} tokens/s ({} tokens after those)\n", summarize(decode).p50,
             command.decode);
  fmt::print("peak RSS   {:.1f} MB\n{}", peak_rss / 1e6, notes);
}

void execute(const BenchCommand& command) {
  SessionOptions options = command.session;
  options.profile = !command.profile.empty();
  if (is_language_model(command.model.path) || uses_group(*command.app, kForLanguageModels)) {
    return bench_language_model(command, options);
  }
  const Connection host(command.device);
  const auto opened =
      host->open_session(command.model.path, session_options(command.model, options));
  HostedSession& session = *opened;
  const std::vector<Inputs> stream = read_stream(session, command.model.path, command.stream);
  if (options.profile) {
    FileGuard files;
    files.reads_model(command.model.path, weight_files(command.model.path));
    for (const std::filesystem::path& file : stream[0].files)
      files.reads(file, "one of the inputs");
    files.writes(command.profile, FileFormat::kJson);
  }
  session.set_inputs(views_of(stream));
  session.prepare();

  // Every inference counts as often as the others.
  const int64_t inferences = std::ssize(stream);
  const int64_t runs = (command.runs.value_or(50) + inferences - 1) / inferences * inferences;
  // One call makes all runs, since a device would go idle between two.
  const std::vector<double> times = session.time_runs({1 + command.warmup.value_or(5) + runs});
  const double first_run_ms = times[0];
  const auto [count, min, p10, p50, p90, max, mean] = summarize({times.end() - runs, times.end()});
  const int64_t peak_rss = host->peak_memory_bytes();
  const std::string profile = options.profile ? session.profile_json() : "";
  if (options.profile) write_file(command.profile, profile);

  if (command.json) {
    const Json latency = {{"count", count}, {"min", min}, {"p10", p10},  {"p50", p50},
                          {"p90", p90},     {"max", max}, {"mean", mean}};
    return print_json(host.with_traffic({{"threads", session.threads()},
                                         {"load_ms", session.status().load_ms},
                                         {"first_run_ms", first_run_ms},
                                         {"latency_ms", latency},
                                         {"peak_rss_bytes", peak_rss}}));
  }
  fmt::print("{}inputs     {}\n", host.traffic_line("device     "), describe(stream));
  fmt::print("threads    {}\n", session.threads());
  fmt::print("load       {:.3f} ms\n", session.status().load_ms);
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
