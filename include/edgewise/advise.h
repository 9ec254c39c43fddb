#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "edgewise/compile.h"

#pragma GCC visibility push(default)
namespace edgewise {

struct AdviseOptions {
  enum class Target : uint8_t { kCpu, kGpu, kHtp, kAne };

  Target target = Target::kCpu;
  /// Fixes dynamic input dimensions, by input name.
  Shapes shapes;
  /// An instruction set for kCpu, a family of GPUs for kGpu, or a Snapdragon for kHtp. Empty for
  /// this machine's best, "adreno" and "sm8650".
  std::string device;
};

/// One thing that a model does badly on a target, at one node or at several alike.
struct Finding {
  /// From the gravest.
  enum class Effect : uint8_t { kRefused, kWrongResults, kSlowLoad, kSlowRun };
  enum class Remedy : uint8_t {
    kExport,   ///< Exact, and `export` applies it.
    kEdit,     ///< A change to the model's code or its use. The weights stay.
    kRetrain,  ///< It changes what the model computes.
  };

  /// Such as "channels". docs/advice.md lists them.
  std::string kind;
  Effect effect = Effect::kSlowRun;
  /// The costliest first. Inputs are named too.
  std::vector<std::string> nodes;
  std::string reason;
  /// A vendor's document, or the cost model.
  std::string source;
  std::string cure;
  Remedy remedy = Remedy::kEdit;
  /// What the cure would save of each run, by the cost model. Empty if that is not the point.
  std::optional<double> cost_ms;
};

struct Advice {
  std::string target;
  std::string device;
  /// Of a run of the nodes that the target takes, by the cost model. Nothing is timed.
  double estimated_ms = 0;
  /// By effect, and then by cost.
  std::vector<Finding> findings;
  /// What was assumed or could not be examined.
  std::vector<std::string> notes;
};

/// Says what an .onnx model or a container will do badly on a target. It needs no device. An
/// operator that Edgewise does not know is a finding; other faults of the model throw Error.
Advice advise(const std::filesystem::path& model, const AdviseOptions& options = {});

}  // namespace edgewise
#pragma GCC visibility pop
