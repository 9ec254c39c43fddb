#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "edgewise/image_settings.h"

namespace edgewise {

/// Input name to dimensions.
using Shapes = std::map<std::string, std::vector<int64_t>, std::less<>>;

/// Receives remarks that are not errors. Where none is given they go to standard error.
using NoticeHandler = std::function<void(std::string_view)>;

enum class Preference : uint8_t {
  kSpeed,
  kSize,  ///< Leaves out algorithms that store a second, larger copy of their weights.
};

struct CompileOptions {
  /// Fixes dynamic input dimensions.
  Shapes shapes;
  /// Instruction sets to store a plan for: "avx512", "avx2", "neon" or "portable". The default is
  /// the one named by the environment variable EDGEWISE_CPU, or else this machine's best.
  std::vector<std::string> cpus;
  Preference prefer = Preference::kSpeed;
  /// Stored in the container, for `edgewise run` to apply to photos.
  ImageSettings image;
  NoticeHandler on_notice;
  /// Times the candidate kernels on this machine, and plans from those times.
  bool tune = false;
};

/// Compiles an .onnx model, or replans an .ewm, into the container `output`. The file appears
/// whole or not at all. Throws Error.
void compile(const std::filesystem::path& model, const std::filesystem::path& output,
             const CompileOptions& options = {});

}  // namespace edgewise
