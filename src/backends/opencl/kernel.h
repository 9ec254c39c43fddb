// Kernels as the host sees them: which steps they take, and what to enqueue for one. Nothing here
// needs a device.
#pragma once

#include "backends/gpus/kernel.h"
#include "backends/opencl/family.h"

namespace edgewise::opencl {

using namespace gpus;

/// The widest vector, which is how far a load may reach past the end of a tensor.
inline constexpr int64_t kMostLanes = 16;

/// A buffer that a kernel is handed.
struct Binding {
  enum class Kind : uint8_t {
    kOperand,
    kImage,    ///< An operand, as an image if the device can do that.
    kZeros,    ///< Also stands in for an operand that is absent.
    kScratch,  ///< Floats that last until the end of the step.
    kTable,    ///< Launch::table.
  };

  Kind kind;
  /// Which operand of the step, or else how many elements.
  int64_t number = 0;
};

/// One run of a kernel, whose arguments are the bindings, the overflow flag, and one struct.
struct Launch {
  /// The kernel's name, its text, and the text of a custom operator that follows it.
  std::string_view function;
  std::string_view source;
  std::string_view custom_source;
  /// Lines of #define. They never hold a size, or text from a model.
  std::string defines;
  std::vector<Binding> bindings;
  std::vector<std::byte> arguments;
  std::vector<std::byte> table;
  /// The work-items that have something to do. Others, that fill up a group, return at once.
  std::array<int64_t, 3> grid{1, 1, 1};
  Group group{1, 1};
  /// Whether a group, of whatever width, is one team that shares each cell of grid[1] and grid[2].
  bool teams = false;
  /// Of one work-item. See Family::operations_per_nanosecond.
  double operations = 0;

  void define(std::string_view name, std::string_view value);
  void define(std::string_view name, int64_t value);
  /// For work-items that are numbered through, so that the grid's shape is free.
  void spread(int64_t items);
  template <typename Arguments>
  void pass(const Arguments& values) {
    const auto bytes = std::as_bytes(std::span(&values, 1));
    arguments.assign(bytes.begin(), bytes.end());
  }
};
using Launches = std::vector<Launch>;

/// The text of the file in cl/ with this name and any extension.
std::string_view source_of(std::string_view name);

/// A launch of the kernel in cl/ with this name, in the family's default groups.
Launch launch_of(std::string_view function, const Family& family, int lanes);

using Kernel = KernelOf<Launch>;
using Kernels = std::vector<Kernel>;

Kernels kernels_of(const Family& family);

/// What to enqueue for `step`. Empty if its kernel is not among `kernels`, or cannot take it.
Launches launches_for(const Kernels& kernels, const Step& step);

// Each of these has a file in kernels/.
void add_custom(Kernels& kernels, const Family& family);
void add_elementwise(Kernels& kernels, const Family& family);
void add_gemms(Kernels& kernels, const Family& family);
void add_rows(Kernels& kernels, const Family& family);
void add_windows(Kernels& kernels, const Family& family);

}  // namespace edgewise::opencl
