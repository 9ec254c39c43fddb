#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace edgewise::opencl {

/// The runtime's name.
inline constexpr std::string_view kGpu = "gpu";

/// The size of a work-group. Its third side is always 1.
using Group = std::array<int64_t, 2>;

/// The results that one work-item of a GEMM keeps in registers.
struct Tile {
  int rows;
  int lanes;
};

/// GPUs that like the same kernels. The figures are guesses at a mid-range member, not
/// measurements; they only have to rank kernels, and keep small islands of nodes on the CPU.
struct Family {
  std::string_view name;
  /// Whether work-items run one after another on a core, and not side by side.
  bool serial = false;
  /// The width of a vector, outside GEMMs.
  int lanes = 4;
  std::vector<Tile> tiles;
  /// The default, then others that are worth timing.
  std::vector<Group> groups;

  /// Multiply-adds and the like in a nanosecond, if `busy_items` work-items are there to run.
  double operations_per_nanosecond;
  int64_t busy_items = 2048;
  /// What it costs to load one element, in operations. 0 where images are not worth offering.
  double buffer_load;
  double image_load = 0;
  double bytes_per_nanosecond;
  double launch_nanoseconds;
  /// Of an upload or a download, with its wait.
  double transfer_nanoseconds;
  double transfer_bytes_per_nanosecond = 4;
};

std::span<const Family> families();

/// An empty name means "generic". Throws if the name is unknown.
const Family& find_family(std::string_view name);

}  // namespace edgewise::opencl
