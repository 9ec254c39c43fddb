#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "edgewise/image_settings.h"

#pragma GCC visibility push(default)
namespace edgewise {

/// Input name to dimensions.
using Shapes = std::map<std::string, std::vector<int64_t>, std::less<>>;

/// The sizes that a dimension may have. Both ends are included.
struct SizeRange {
  int64_t least = 0;
  int64_t most = INT64_MAX;

  bool operator==(const SizeRange&) const = default;
};

/// Input name to a range for each of its dimensions.
using Ranges = std::map<std::string, std::vector<SizeRange>, std::less<>>;

/// Receives remarks that are not errors. Where none is given they go to standard error.
using NoticeHandler = std::function<void(std::string_view)>;

enum class Preference : uint8_t {
  kSpeed,
  kSize,  ///< Leaves out algorithms that need a second copy of their weights.
};

/// The 16-bit floats in which the CPU may multiply. It is a permission: a layer stays in float32 if
/// the processor lacks the type, if that is faster, or if 16 bits might spoil its values.
enum class CpuPrecision : uint8_t {
  kFloat32,
  kFloat16,
  kBfloat16,
  kFast,  ///< The faster of the two that the processor has.
};

/// "float32", "float16", "bfloat16" or "fast".
constexpr std::string_view name_of(CpuPrecision precision) {
  constexpr std::string_view kNames[] = {"float32", "float16", "bfloat16", "fast"};
  return kNames[static_cast<int>(precision)];
}

enum class TensorLayout : uint8_t {
  kNchw,  ///< As the model has it.
  kNhwc,  ///< With the model's axis 1 moved to the end.
};

/// By the name of an input or an output.
using TensorLayouts = std::map<std::string, TensorLayout, std::less<>>;

struct CompileOptions {
  /// Fixes dynamic input dimensions. The container runs any size along those that stay open.
  Shapes shapes;
  /// Instruction sets to store a plan for: "avx512", "avx2", "neon" or "portable", or with an
  /// extension, such as "neon-dotprod"; see docs/runtimes.md. The default is the one named by the
  /// environment variable EDGEWISE_CPU, or else this machine's best.
  std::vector<std::string> cpus;
  Preference prefer = Preference::kSpeed;
  /// Stored in the container, for `edgewise run` to apply to images.
  ImageSettings image;
  NoticeHandler on_notice;

  /// Times candidate kernels on this machine, and plans from those times.
  bool tune = false;
  double tune_seconds = 60;
  /// The file that keeps timings for the next compile. The default is in the folder "edgewise" of
  /// the user's cache folder.
  std::filesystem::path tune_cache;
  /// Receives the share of the tuning that is done, from 0 to 1. It may throw, to stop the compile.
  std::function<void(double)> on_progress;
  /// Plans from a profile, or from the one in a folder of results: for its instruction set, with
  /// its step times, and for its most used input shapes where `shapes` leaves them open.
  std::filesystem::path profile;

  /// How the caller stores inputs and outputs. `shapes` stays in the model's own order.
  TensorLayouts input_layouts;
  TensorLayouts output_layouts;
  /// Keeps the model as it is written: nothing is fused or recognised, and each transpose is a
  /// copy.
  bool as_written = false;

  /// More sets of shapes to store a plan for. They share their weights, and the container then
  /// plans any other shape on first use.
  std::vector<Shapes> more_shapes;
  /// See SessionOptions::runtimes. The list becomes the container's own, and each runtime in it
  /// gets a plan to fall back to. The default is the CPU alone.
  std::vector<std::string> runtimes;
  /// The family of GPUs to plan for: "adreno", "mali" or "generic". The default is this machine's.
  std::string gpu;
  /// The Snapdragon to plan for, such as "sm8650". The default is this machine's.
  std::string soc;
  /// Tensors of an .onnx model to give as outputs, after its own.
  std::vector<std::string> extra_outputs;
  /// See SessionOptions::memory_limit. Here it is for one thread.
  int64_t memory_limit = 0;
  /// Bounds the dimensions of inputs that are not in `shapes`. Any other size is then an error.
  Ranges ranges;
  /// It becomes the container's own. The default is float32, or that of a container that is
  /// replanned.
  std::optional<CpuPrecision> precision;
};

/// Compiles an .onnx model or the folder of a language model, or replans an .ewm, into the
/// container `output`. The file appears whole or not at all. Throws Error.
void compile(const std::filesystem::path& model, const std::filesystem::path& output,
             const CompileOptions& options = {});

}  // namespace edgewise
#pragma GCC visibility pop
