#include "edgewise/compare.h"

#include <array>
#include <numeric>

#include "console.h"
#include "edgewise/report.h"
#include "files/errors.h"
#include "flags.h"

namespace edgewise::cli {
namespace {

constexpr const char* kModelsGroup = "For models";

struct CompareCommand {
  const CLI::App* app = nullptr;
  std::array<std::string, 2> paths;
  Shapes shapes;
  SessionOptions session;
  std::string device;
  StreamFlags stream;
  /// 0 for A and 1 for B. session.as_written stands for both.
  std::optional<size_t> as_written_side;
  double seconds = 4;
  double tolerance = 1e-3;
  bool json = false;
};

/// A model with its inputs, which can be opened and timed again and again.
struct Contender {
  Host* host = nullptr;
  std::string path;
  SessionOptions options;
  std::vector<Inputs> stream;
  TimedModel result;

  /// The first session shows the model's notices and its faults.
  std::unique_ptr<HostedSession> open_first(const Shapes& shapes) {
    options = session_options({path, shapes}, options);
    std::unique_ptr<HostedSession> session = host->open_session(path, options);
    options.on_notice = ignore_notice;
    return session;
  }
};
using Contenders = std::array<Contender, 2>;

/// Goes through its `inferences` until `session` is warm, and each time adds their mean to `times`.
void take_turn(HostedSession& session, int64_t inferences, std::vector<double>& times) {
  // Ten times as long as the other session's idle workers go on spinning.
  constexpr double kTurnMs = 3;
  // A run this long does not notice what was in the caches, so it needs no second one.
  constexpr double kLongRunMs = 100;
  const std::vector<double> runs = session.time_runs(
      {.milliseconds = kTurnMs, .least = 2 * inferences, .most_milliseconds = kLongRunMs});
  for (auto pass = runs.begin(); runs.end() - pass >= inferences; pass += inferences)
    times.push_back(std::accumulate(pass, pass + inferences, 0.0) /
                    static_cast<double>(inferences));
}

/// A fresh session of each model. Where a session's memory lies changes its speed for as long as
/// it lives, so only a whole block is an independent sample.
class Block {
 public:
  Block(const Contenders& contenders, size_t first, bool profile) : first_(first) {
    for (const size_t i : {first, 1 - first}) {
      SessionOptions options = contenders[i].options;
      options.profile = profile;
      inferences_[i] = std::ssize(contenders[i].stream);
      sessions_[i] = contenders[i].host->open_session(contenders[i].path, options);
      sessions_[i]->set_inputs(views_of(contenders[i].stream));
      sessions_[i]->time_runs({1});
    }
  }

  /// In the order A B B A, so that a steady drift favours neither.
  void alternate(double milliseconds) {
    const Stopwatch stopwatch;
    do {
      for (const size_t i : {first_, 1 - first_, 1 - first_, first_}) {
        take_turn(*sessions_[i], inferences_[i], times_[i]);
      }
    } while (stopwatch.milliseconds() < milliseconds);
  }

  /// Cold caches and other work on the machine only add time, so the faster runs say the most.
  double undisturbed_ms(size_t i) {
    const auto tenth = times_[i].begin() + times_[i].size() / 10;
    std::ranges::nth_element(times_[i], tenth);
    return *tenth;
  }

  Profile profile(size_t i) const { return parse_profile(sessions_[i]->profile_json()); }

 private:
  size_t first_;
  std::array<int64_t, 2> inferences_{};
  std::array<std::unique_ptr<HostedSession>, 2> sessions_;
  std::array<std::vector<double>, 2> times_;
};

void race(Contenders& contenders, double seconds) {
  constexpr double kFewestBlocks = 10, kBlocksToAimFor = 40;
  // The share of the time for finding out which steps differ.
  constexpr double kProfilingShare = 0.15;
  const double timing_ms = (1 - kProfilingShare) * 1000 * seconds;
  ProgressBar progress;
  const Stopwatch stopwatch;
  size_t blocks = 0;
  for (double done = 0; done < 1;) {
    progress.update("comparing", (1 - kProfilingShare) * done);
    const Stopwatch opening;
    Block block(contenders, blocks++ % 2, /*profile=*/false);
    // Models that are slow to open get longer blocks, so that most of the time goes to runs.
    block.alternate(
        std::clamp(opening.milliseconds(), timing_ms / kBlocksToAimFor, timing_ms / kFewestBlocks));
    for (const size_t i : {0, 1}) contenders[i].result.block_ms.push_back(block.undisturbed_ms(i));
    done = std::min(stopwatch.milliseconds() / timing_ms, blocks / kFewestBlocks);
  }
  Block profiled(contenders, 0, /*profile=*/true);
  profiled.alternate(kProfilingShare * 1000 * seconds);
  for (const size_t i : {0, 1}) contenders[i].result.profile = profiled.profile(i);
}

/// Empty unless `session` takes all of `stream`, under its own names and in its own layouts.
std::vector<Inputs> matched_stream(const std::vector<Inputs>& stream,
                                   const HostedSession& session) {
  std::vector<Inputs> matched;
  for (const Inputs& inputs : stream) {
    const auto tensors = match_inputs(inputs.views(), session.inputs());
    if (!tensors) return {};
    Inputs& own = matched.emplace_back();
    for (const MatchedTensor& input : *tensors) own.add(input.info.name, copy_tensor(input.view()));
  }
  return matched;
}

/// Gives both models their inputs, the same ones if they fit, and tells how their outputs agree
/// where they agree least.
Agreement first_runs(Contender& a, Contender& b, const CompareCommand& command) {
  auto session_a = a.open_first(command.shapes);
  a.stream = read_stream(*session_a, a.path, command.stream);
  auto session_b = b.open_first({});  // It may name its inputs otherwise; A's settle its shapes.
  b.stream = matched_stream(a.stream, *session_b);
  if (b.stream.empty()) {
    session_b = b.open_first(command.shapes);
    b.stream = read_stream(*session_b, b.path, command.stream);
    session_a->run(a.stream[0].views());
    session_b->run(b.stream[0].views());
    return {.detail =
                fmt::format("A takes {} and B takes {}", describe(a.stream), describe(b.stream))};
  }
  Agreement worst;
  for (size_t i = 0; i < a.stream.size() && worst.status != Agreement::Status::kDisagree; ++i) {
    const std::span<const TensorView> from_a = session_a->run(a.stream[i].views());
    const Agreement each =
        check_outputs(from_a, session_b->run(b.stream[i].views()), command.tolerance);
    if (i == 0 || each.status == Agreement::Status::kDisagree || each.error > worst.error)
      worst = each;
  }
  return worst;
}

ComparisonReport compare_models(const CompareCommand& command) {
  const Connection host(command.device);
  Contenders contenders;
  for (const size_t i : {0, 1}) {
    Contender& side = contenders[i] = {&*host, command.paths[i], command.session};
    side.options.as_written |= command.as_written_side == i;
    side.result.name = side.path + (side.options.as_written ? " (as written)" : "");
  }
  auto& [a, b] = contenders;
  const Agreement agreement = first_runs(a, b, command);
  race(contenders, command.seconds);
  return compare_timings(a.result, b.result, agreement);
}

/// A folder without a profile may be another framework's model, which opening it explains.
void refuse_foreign_model(const std::filesystem::path& path) {
  if (!is_directory(path) || exists(profile_file(path))) return;
  try {
    open_for_names(path.string());
  } catch (const InputError&) {
    return;  // It is an ordinary folder.
  }
}

void define(CLI::App& app, CompareCommand& command) {
  command.app = &app;
  app.description("Check that two models or profiles agree, and tell which is faster and why");
  app.footer(R"(Examples:
  edgewise compare linear.onnx conv.onnx
  edgewise compare conv.onnx conv.onnx --as-written-side b
  edgewise compare before/ after/
  edgewise compare inspector-linear.txt inspector-conv.txt)");
  app.add_option("A", command.paths[0], "A model (.onnx or .ewm), a profile, or a device's figures")
      ->type_name("PATH")
      ->required();
  app.add_option("B", command.paths[1], "Another of the same kind")->type_name("PATH")->required();
  add_number(app, "--tolerance", command.tolerance,
             "How far outputs may differ, over their largest value (default: 0.001)", 0.0, 2.0);

  app.option_defaults()->group(kModelsGroup);
  add_number(app, "--seconds", command.seconds, "About how long to time models for (default: 4)",
             kLeastSeconds, kMostSeconds);
  add_plugin_flag(app);
  add_stream_flags(app, command.shapes, command.stream);
  add_session_flags(app, command.session);
  add_device_flag(app, command.device);
  add_choice<size_t>(app, "--as-written-side", "a|b", command.as_written_side,
                     "As --as-written, but for one model")
      ->excludes("--as-written");
  app.option_defaults()->group("Options");
}

void execute(const CompareCommand& command) {
  const auto& [a, b] = command.paths;
  for (const std::string& path : command.paths) {
    std::error_code error;
    require(std::filesystem::exists(path, error), "{}: there is no such file or folder", path);
    refuse_foreign_model(path);
  }
  const bool profiles = is_profile(a);
  require(profiles == is_profile(b),
          "{} is a profile and {} is not; give two models or two profiles", profiles ? a : b,
          profiles ? b : a);
  if (profiles && (uses_group(*command.app, kModelsGroup) || uses_group(*command.app, "Images"))) {
    throw UsageError("profiles are not run again, so only --tolerance and --json apply to them");
  }
  const ComparisonReport report =
      profiles ? compare_profiles(a, b, command.tolerance) : compare_models(command);
  for (const std::string& text : report.notices) notice(text);
  fmt::print("{}", command.json ? report.json : report.table);
  std::fflush(stdout);
  require(report.agreement.status != Agreement::Status::kDisagree, "the outputs disagree: {}",
          without_controls(report.agreement.detail));
}

}  // namespace

CLI::App& add_compare(CLI::App& parent) { return add_command<CompareCommand>(parent, "compare"); }

}  // namespace edgewise::cli
