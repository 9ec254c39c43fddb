#include <cmath>
#include <fstream>

#include "base/error.h"
#include "base/median.h"
#include "base/stopwatch.h"
#include "compare.h"
#include "console.h"
#include "contender.h"
#include "flag_values.h"
#include "formats/onnx/near_miss.h"
#include "formats/timings/profile_json.h"
#include "model.h"
#include "progress_bar.h"
#include "report/comparison.h"
#include "report/device_report.h"
#include "report/text.h"

namespace edgewise::cli {
namespace {

/// Two copies of one container differ by about this much, as their pages happen to lie.
constexpr double kModelFloor = 0.02;
/// A profile is one session, at one time.
constexpr double kProfileFloor = 0.05;
constexpr size_t kFewestBlocks = 10;
/// The share of the time for finding out which steps differ.
constexpr double kProfilingShare = 0.15;

bool is_profile(const std::filesystem::path& path) {
  if (is_device_profile(path)) return true;
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored) || path.extension() == ".json") return true;
  return std::filesystem::is_regular_file(path, ignored) && std::ifstream(path).peek() == '{';
}

Comparison compare_profiles(const CompareCommand& command) {
  const Profile a = read_profile(command.paths[0]), b = read_profile(command.paths[1]);
  if (a.machine.name != b.machine.name) notice("the profiles are from different processors");
  const auto same_shapes = [&](const PlanProfile& runs) {
    return std::ranges::equal(runs.plan.inputs, a.plans[0].plan.inputs, {}, &TensorInfo::shape,
                              &TensorInfo::shape);
  };
  const auto match = std::ranges::find_if(b.plans, same_shapes);
  const PlanProfile &runs_a = a.plans[0], &runs_b = match == b.plans.end() ? b.plans[0] : *match;
  return {.a = {command.paths[0], a.threads, median(runs_a.total_ms), runs_a},
          .b = {command.paths[1], b.threads, median(runs_b.total_ms), runs_b},
          .agreement = check_samples(runs_a, runs_b, command.tolerance),
          .ratio = ratio_of_series(runs_a.total_ms, runs_b.total_ms),
          .floor = kProfileFloor};
}

void compare_devices(const CompareCommand& command) {
  const auto& [a, b] = command.paths;
  require(is_device_profile(a) && is_device_profile(b),
          "only one of {} and {} holds a device's figures; give two profiles of one kind", a, b);
  const DeviceComparison comparison({a, read_device_profile(a)}, {b, read_device_profile(b)});
  fmt::print("{}", command.json ? device_comparison_json(comparison)
                                : device_comparison_table(comparison));
}

/// A fresh session of each model. Where a session's memory lies changes its speed for as long as
/// it lives, so only a whole block is an independent sample.
class Block {
 public:
  Block(const Contender& a, const Contender& b, size_t first, bool profile)
      : contenders_{&a, &b}, first_(first) {
    for (const size_t i : {first, 1 - first}) sessions_[i] = contenders_[i]->open(profile);
  }

  /// In the order A B B A, so that a steady drift favours neither.
  void alternate(double milliseconds) {
    const Stopwatch stopwatch;
    do {
      for (const size_t i : {first_, 1 - first_, 1 - first_, first_}) {
        contenders_[i]->take_turn(*sessions_[i], times_[i]);
      }
    } while (stopwatch.milliseconds() < milliseconds);
  }

  /// Cold caches and other work on the machine only add time, so the faster runs say the most.
  double undisturbed_ms(size_t i) {
    const auto tenth = times_[i].begin() + times_[i].size() / 10;
    std::ranges::nth_element(times_[i], tenth);
    return *tenth;
  }

  Side side(size_t i, std::string name, double latency_ms) const {
    Profile profile = parse_profile(sessions_[i]->profile_json());
    return {std::move(name), profile.threads, latency_ms, std::move(profile.plans[0])};
  }

 private:
  std::array<const Contender*, 2> contenders_;
  size_t first_;
  std::array<std::optional<Session>, 2> sessions_;
  std::array<std::vector<double>, 2> times_;
};

Comparison race(const Contender& a, const Contender& b, const CompareCommand& command) {
  constexpr double kBlocksToAimFor = 40;
  const double all_ms = 1000 * command.seconds, timing_ms = (1 - kProfilingShare) * all_ms;
  ProgressBar progress("comparing");
  std::vector<double> ratios, levels;  // A level is the geometric mean of the two times.
  const Stopwatch stopwatch;
  for (double done = 0; done < 1;) {
    progress.update((1 - kProfilingShare) * done);
    const Stopwatch opening;
    Block block(a, b, ratios.size() % 2, /*profile=*/false);
    // Models that are slow to open get longer blocks, so that most of the time goes to runs.
    block.alternate(std::min(std::max(timing_ms / kBlocksToAimFor, opening.milliseconds()),
                             timing_ms / kFewestBlocks));
    const double a_ms = block.undisturbed_ms(0), b_ms = block.undisturbed_ms(1);
    ratios.push_back(b_ms / a_ms);
    levels.push_back(std::sqrt(a_ms * b_ms));
    done = std::min(stopwatch.milliseconds() / timing_ms, 1.0 * ratios.size() / kFewestBlocks);
  }
  Block profiled(a, b, 0, /*profile=*/true);
  profiled.alternate(kProfilingShare * all_ms);

  const Ratio ratio = ratio_of_blocks(ratios);
  const double a_ms = median(levels) / std::sqrt(ratio.estimate);
  const auto name = [&](size_t i) {
    return command.paths[i] + (command.is_as_written(i) ? " (as written)" : "");
  };
  return {.a = profiled.side(0, name(0), a_ms),
          .b = profiled.side(1, name(1), a_ms * ratio.estimate),
          .ratio = ratio,
          .floor = kModelFloor,
          .blocks = ratios.size()};
}

Comparison compare_models(const CompareCommand& command) {
  const auto contender = [&](size_t i, const Shapes& shapes) {
    SessionOptions options = command.session;
    options.as_written = command.is_as_written(i);
    return Contender({command.paths[i], shapes}, options);
  };
  Contender a = contender(0, command.shapes);
  a.read_inputs(command.inputs);
  Contender b = contender(1, {});  // It may name its inputs otherwise; A's settle their shapes.
  const bool same_inputs = b.share_inputs(a);
  if (!same_inputs) {
    b = contender(1, command.shapes);
    b.read_inputs(command.inputs);
  }
  const Outputs from_a = a.first_outputs(), from_b = b.first_outputs();
  Comparison comparison = race(a, b, command);
  if (same_inputs) {
    comparison.agreement = check_outputs(from_a, from_b, command.tolerance);
  } else {
    comparison.agreement.detail = fmt::format("A takes {} and B takes {}",
                                              describe(a.input_infos()), describe(b.input_infos()));
  }
  return comparison;
}

}  // namespace

void define(Flags& flags, CompareCommand& command) {
  flags.describe("Check that two models or profiles agree, and tell which is faster and why",
                 R"(Examples:
  edgewise compare linear.onnx conv.onnx
  edgewise compare conv.onnx conv.onnx --as-written-side b
  edgewise compare before/ after/
  edgewise compare inspector-linear.txt inspector-conv.txt)");
  flags
      .text("A", "PATH", "A model (.onnx or .ewm), a profile, or a device's figures",
            command.paths[0])
      .required();
  flags.text("B", "PATH", "Another of the same kind", command.paths[1]).required();
  flags.value("--tolerance", "X",
              fmt::format("How far outputs may differ, over their largest value (default: {})",
                          command.tolerance),
              [&](const std::string& value) { command.tolerance = parse_real(value, 0, 2); });

  flags.watch(command.runs_models, [&] {
    flags.seconds("--seconds", "About how long to time models for", command.seconds);
    add_plugin_flag(flags);
    add_shape_flag(flags, command.shapes);
    add_input_flags(flags, command.inputs);
    add_session_flags(flags, command.session);
    flags
        .choice<size_t>("--as-written-side", "a|b", "As --as-written, but for one model",
                        command.as_written_side)
        .excludes("--as-written");
  });
}

void execute(const CompareCommand& command) {
  for (const std::string& path : command.paths) {
    std::error_code error;
    require(std::filesystem::exists(path, error), "{}: there is no such file or folder", path);
    in_context(path, [&] { onnx::refuse_model_folder(path); });
  }
  const bool profiles = is_profile(command.paths[0]);
  require(profiles == is_profile(command.paths[1]),
          "{} is a profile and {} is not; give two models or two profiles",
          command.paths[profiles ? 0 : 1], command.paths[profiles ? 1 : 0]);
  if (profiles && command.runs_models) {
    throw UsageError("profiles are not run again, so only --tolerance and --json apply to them");
  }
  if (std::ranges::any_of(command.paths, is_device_profile)) return compare_devices(command);
  const Comparison comparison = profiles ? compare_profiles(command) : compare_models(command);
  fmt::print("{}", command.json ? comparison_json(comparison) : comparison_table(comparison));
  std::fflush(stdout);
  require(comparison.agreement.status != Agreement::Status::kDisagree, "the outputs disagree: {}",
          without_controls(comparison.agreement.detail));
}

std::function<void()> compare_command(Flags& flags) { return make_command<CompareCommand>(flags); }

}  // namespace edgewise::cli
