// Kernels as the host sees them: which steps they take, and what to launch for one. Nothing here
// needs a device. Sizes are arguments, so few kernels serve a model at all its sizes.
#pragma once

#include "backends/cuda/cu/arguments.h"
#include "backends/gpus/kernel.h"
#include "backends/gpus/operands.h"

namespace edgewise::cuda {

/// The GPU that plans are priced for. The figures are guesses from the data sheet of the Jetson AGX
/// Orin, not measurements; they only have to rank kernels and layouts.
namespace orin {

inline constexpr int64_t kProcessors = 16;
inline constexpr double kCyclesPerNanosecond = 1.3;
inline constexpr double kBytesPerNanosecond = 150;
inline constexpr double kLaunchNanoseconds = 3000;
/// Of an upload or a download, with its wait, and with the host's conversion of each byte.
inline constexpr double kTransferNanoseconds = 20'000;
inline constexpr double kTransferBytesPerNanosecond = 3;

/// What it costs on top to move `count` elements one by one, and not in chunks.
inline double scattered(int64_t count) { return static_cast<double>(count) / 40; }

}  // namespace orin

/// A pointer that a kernel is handed.
struct Binding {
  enum class Kind : uint8_t {
    kNull,
    kOperand,
    kScratch,  ///< Floats that last until the end of the step.
    kTable,    ///< Launch::table.
  };

  static Binding operand(size_t i, size_t link = 0) {
    return {Kind::kOperand, static_cast<int64_t>(i), link};
  }
  static Binding operand_or_null(const Step& step, size_t i) {
    return i < step.inputs.size() ? operand(i) : Binding{};
  }
  static Binding output(const Step& step, size_t link = 0) {
    return operand(step.inputs.size(), link);
  }

  Kind kind = Kind::kNull;
  /// Which operand, or else how many floats.
  int64_t number = 0;
  /// Which step of a chain has that operand.
  size_t link = 0;
};

/// One run of a kernel, whose arguments are the bindings, the overflow flag, and one struct.
struct Launch {
  /// Files of cu/, after those that all kernels have. The last is named as the kernel is.
  std::vector<std::string_view> files;
  /// Lines of #define. They never hold a size, or text from a model.
  std::string defines;
  /// The output is last.
  std::vector<Binding> bindings;
  std::vector<std::byte> arguments;
  std::vector<std::byte> table;
  int64_t blocks = 1;
  int threads = kThreads;
  /// In float32, and in float16.
  std::array<int, 2> shared_bytes{};
  /// Beyond the launch itself, and moving its operands once in whole chunks.
  double nanoseconds = 0;

  std::string_view function() const { return files.back(); }
  template <typename Value>
  void define(std::string_view name, const Value& value) {
    defines += fmt::format("#define {} {}\n", name, value);
  }
  void define_activation(const Activation& activation) {
    define("ACTIVATION", name_of(or_identity(activation).kind));
  }
  /// For `count` threads that each stand alone.
  void spread(int64_t count) { blocks = ceil_div(count, threads); }
  template <typename Arguments>
  void pass(const Arguments& values) {
    const auto bytes = std::as_bytes(std::span(&values, 1));
    arguments.assign(bytes.begin(), bytes.end());
  }
};
using Launches = std::vector<Launch>;

using Kernel = KernelOf<Launch>;
using Kernels = std::vector<Kernel>;

const Kernels& kernels();

/// All the text that NVRTC gets. `is_float16` tells of each binding whether it is stored so.
std::string source_of(const Launch& launch, const std::vector<bool>& is_float16);

/// Whether cu/operators.cu has this primitive.
bool has_formula(OpKind kind);
inline bool has_kernel(const Activation& activation) {
  return !activation || has_formula(activation.kind);
}

/// Whether each of these positions starts a chunk, in either precision.
bool starts_chunks(const Index& starts);

/// One launch for elementwise steps of which each reads the result of the one before, as one of its
/// inputs. It stores only the last result. Empty if their layouts do not suit.
Launches launch_chain(std::span<const Step> steps);
/// Which input of `step` that is.
std::optional<size_t> carried_input(const Step& before, const Step& step);

// Each of these has a file in kernels/.
void add_attention(Kernels& kernels);
void add_elementwise(Kernels& kernels);
void add_gemms(Kernels& kernels);
void add_rows(Kernels& kernels);
void add_windows(Kernels& kernels);

}  // namespace edgewise::cuda
