// Plans, and the times that their runs took: what Session::plan_json() and profile_json() hold.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "edgewise/tensor.h"

#pragma GCC visibility push(default)
namespace edgewise {

/// A kernel that the planner passed over.
struct RunnerUpSummary {
  std::string kernel;
  std::string layout;
  double estimated_ms = 0;
  /// What choosing it would add in layout copies.
  double conversion_ms = 0;
  bool measured = false;
};

/// One call of a kernel. The shape is that of one output tile; all other figures are those of the
/// whole step.
struct StepSummary {
  std::string kernel;
  std::string op;
  std::string runtime;
  std::string precision;
  /// The model's nodes that it stands for. Reports name it after the first.
  std::vector<std::string> nodes;
  /// Whether it only moves data.
  bool copy = false;
  std::vector<int64_t> shape;
  std::string layout;
  int64_t tiles = 1;
  /// Whether it runs tile by tile in turn with the step before it.
  bool joins_previous = false;
  int64_t macs = 0;
  int64_t bytes = 0;
  /// Names what it computes and with which kernel. Timings are filed under this.
  std::string key;
  double estimated_ms = 0;
  /// What the backend's cost model says, even if `estimated_ms` was measured.
  double modelled_ms = 0;
  bool measured = false;
  std::vector<RunnerUpSummary> runners_up;
};

/// A part of the arena, and the steps between which it is in use.
struct ArenaBuffer {
  int64_t offset = 0;
  int64_t bytes = 0;
  int64_t first_step = 0;
  int64_t last_step = 0;
};

struct PlanSummary {
  /// Equal for models of the same structure and input shapes.
  std::string fingerprint;
  std::string cpu;
  int64_t kernel_set = 0;
  int64_t arena_bytes = 0;
  int64_t peak_live_bytes = 0;
  /// For each thread, beside the arena.
  int64_t scratch_bytes = 0;
  int64_t weight_bytes = 0;
  int64_t macs = 0;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<StepSummary> steps;
  std::vector<ArenaBuffer> buffers;
  /// The tensors on the GPU, as float32.
  int64_t device_bytes = 0;
  /// Which nodes the preferred runtimes did not get, and why, in sentences.
  std::vector<std::string> fallbacks;
};

/// The runs of one plan. All lists of times have one entry for each of the latest runs.
struct PlanProfile {
  PlanSummary plan;
  /// How often it ran, which may be more than the times that are kept.
  int64_t runs = 0;
  /// From the call to its return. What the steps leave of it is the overhead of a call.
  std::vector<double> total_ms;
  /// For each step.
  std::vector<std::vector<double>> step_ms;
  /// Of the first run: a checksum of its inputs, and evenly spaced elements of each output.
  std::string input_checksum;
  std::vector<std::vector<double>> output_samples;
  /// If it is more than 1, the runs had that many different sizes, and the plan's shapes and
  /// amounts of work are their means.
  int64_t sizes = 1;
};

struct LoadPhase {
  std::string name;
  double ms = 0;
};

/// What one core of the machine was measured to reach.
struct Machine {
  std::string name;
  double gmacs_per_second = 0;
  double cache_gb_per_second = 0;
  double memory_gb_per_second = 0;
};

struct Profile {
  std::string model;
  int64_t threads = 1;
  Machine machine;
  std::vector<LoadPhase> load;
  /// One for each stage and set of sizes, the most used first. Beyond 8 sets, a stage has one for
  /// all.
  std::vector<PlanProfile> plans;
};

/// Where a set of timings lies. Percentiles interpolate between neighbours, as NumPy's do.
struct Summary {
  size_t count = 0;
  double min = 0;
  double p10 = 0;
  double p50 = 0;
  double p90 = 0;
  double max = 0;
  double mean = 0;
};

/// All zeros if there are no samples.
Summary summarize(std::vector<double> samples);

/// The name of the profile within a folder of results.
inline constexpr std::string_view kProfileFileName = "profile.json";

/// `path`, or the profile in it if it is a folder of results.
std::filesystem::path profile_file(const std::filesystem::path& path);

// These throw InputError if anything is missing, of the wrong type or inconsistent. A profile that
// is returned has at least one plan, and each plan at least one run.

PlanSummary parse_plan(std::string_view json);
Profile parse_profile(std::string_view json);
/// Reads profile_file(path). Errors name the file.
Profile read_profile(const std::filesystem::path& path);

/// Whether the file is meant as figures from a Qualcomm device: the profiling CSV of ONNX Runtime's
/// QNN provider, or the table of ExecuTorch's inspector.
bool is_device_profile(const std::filesystem::path& path);
/// Whether `path` is meant as a profile, of Edgewise's or of a device's, and not as a model.
bool is_profile(const std::filesystem::path& path);

}  // namespace edgewise
#pragma GCC visibility pop
