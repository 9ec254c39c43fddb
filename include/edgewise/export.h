#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "edgewise/compile.h"

#pragma GCC visibility push(default)
namespace edgewise {

struct ExportOptions {
  enum class Form : uint8_t { kAuto, kLinear, kConv };
  enum class Heads : uint8_t { kAuto, kSplit, kWhole };
  enum class Padding : uint8_t { kAuto, kOn, kOff };
  enum class Compiler : uint8_t { kAuto, kOn, kOff };
  enum class Prefer : uint8_t { kSpeed, kLoadTime };
  enum class Weights : uint8_t { kAuto, kFp16, kInt8 };

  /// "htp" for Qualcomm's NPU, or "ane" for Apple's Neural Engine.
  std::string target;
  /// Fixes dynamic input dimensions. None may be left open.
  Shapes shapes;

  /// Of linear layers and 1x1 convolutions. kAuto chooses for each region of the graph.
  Form form = Form::kAuto;
  /// Whether each head of attention has operators of its own.
  Heads heads = Heads::kAuto;
  /// Also writes each alternative that is worth timing on a device, beside the output.
  bool variants = false;

  // For a language model only. 0 is the default, or as much of it as the model takes.
  /// The tokens that its cache holds. The default is 512.
  int64_t context = 0;
  /// The tokens that the prefill graph takes at once. The default is 64.
  int64_t prefill_tokens = 0;

  // For "htp" only.
  /// "sm8550", "sm8650" or "sm8750". Empty for sm8650.
  std::string soc;
  /// Whether layers get channels of zeros, up to a multiple of 32.
  Padding pad_channels = Padding::kAuto;
  /// Whether Qualcomm's compiler judges the variants, and makes a context binary and a .dlc. kAuto
  /// uses it if it is installed.
  Compiler compiler = Compiler::kAuto;
  /// A device's profiles of some variants. The fastest of those becomes the output. Each file has
  /// its variant's name before its extension, as in "model.conv.csv".
  std::vector<std::filesystem::path> profiles;

  // For "ane" only.
  Prefer prefer = Prefer::kSpeed;
  Weights weights = Weights::kAuto;
  /// More than one makes packages that run one after the other.
  int packages = 1;

  /// Receives the name of each long stage as it starts. It may throw, to stop.
  std::function<void(std::string_view stage)> on_stage;
  NoticeHandler on_notice;
};

/// One way to write the model.
struct ExportVariant {
  /// What Qualcomm's compiler made of it.
  struct Compiled {
    /// Whether it is wholly on the HTP. If not, the figures cover only the part that is.
    bool accepted = false;
    /// Each as "name (operator): reason".
    std::vector<std::string> rejected;
    int64_t transposes = 0;
    /// The compiler's estimate of the bytes that one inference moves to and from main memory.
    int64_t traffic_bytes = 0;
    /// If the compiler gave up, why. There are then no figures.
    std::string failure;
  };

  std::string name;
  /// Where it is, if it was written.
  std::vector<std::filesystem::path> files;
  /// By Edgewise's cost model, which ranks variants and does not predict a device. The model as it
  /// was written has neither.
  std::optional<double> estimated_ms;
  std::optional<int64_t> transposes;
  std::optional<Compiled> compiled;
  /// The median of its profile. All variants have the same one of the two.
  std::optional<double> device_ms;
  std::optional<double> device_cycles;
};

struct ExportReport {
  /// What is known to slow the first load of a Core ML model.
  struct LoadProxies {
    int64_t operators = 0;
    int64_t largest_batch = 0;
    int64_t depth = 0;
  };
  /// An input or output that Core ML cannot name as the model does.
  struct Renaming {
    std::string name;
    std::string exported_name;
  };

  std::string target;
  std::string soc;
  /// The variant that is the output, and what decided: "estimate", "compiler" or "profile".
  std::string chosen;
  std::string chosen_by;
  std::vector<ExportVariant> variants;
  /// All that was written, the output first.
  std::vector<std::filesystem::path> files;
  /// The releases of the vendor's tools, if they were used.
  std::string compiler;

  std::optional<LoadProxies> before;
  std::optional<LoadProxies> after;
  std::vector<Renaming> renamed;
};

/// Rewrites an .onnx or .ewm model for an NPU: to a standard ONNX file for "htp", and to a Core ML
/// package for "ane". Either is at exactly `output`, appears whole or not at all, and has the
/// model's inputs and outputs. Other files go beside it. The folder of a language model becomes
/// two models beside `output`, with ".prefill" and ".decode" before its extension. Throws Error.
ExportReport export_model(const std::filesystem::path& model, const std::filesystem::path& output,
                          const ExportOptions& options);

}  // namespace edgewise
#pragma GCC visibility pop
