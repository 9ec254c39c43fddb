#pragma once

#include "base/file.h"
#include "base/symbols.h"
#include "edgewise/profile.h"
#include "program/step.h"

namespace edgewise {

/// What the steps of one runtime were planned for.
struct RuntimeTarget {
  std::string runtime;
  /// See DeviceInfo::family.
  std::string family;
  /// See Target::kernel_set.
  int64_t kernel_set = 0;

  bool operator==(const RuntimeTarget&) const = default;
};

/// What a program was planned for. Only a backend with the same target can run it.
struct Target {
  std::string cpu;
  /// Changes whenever a kernel's name, packing or accepted layouts change.
  int64_t kernel_set = 0;
  /// The runtimes that were offered the nodes before the CPU, in order.
  std::vector<RuntimeTarget> runtimes;

  bool operator==(const Target&) const = default;
};

/// A model as a flat list of steps over one arena. It serves any number of threads.
///
/// An *open* program has formulas among its sizes, and exec/specialize.h turns it into one that
/// runs. Its byte counts are those at typical sizes.
struct Program {
  Target target;
  /// With kDynamic for dimensions that are open.
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<Step> steps;
  int64_t arena_bytes = 0;
  /// The most that is ever alive at once, which no placement can go below.
  int64_t peak_live_bytes = 0;
  /// How the arena is used, from the lowest offset up if the program is open.
  std::vector<ArenaBuffer> buffers;
  /// The size of Space::kTile.
  int64_t tile_bytes = 0;
  /// Packed weights, aligned to kAlignment.
  std::vector<Bytes> weights;
  /// The size of each buffer in Space::kDevice. Tensors take turns in them. A step reads the buffer
  /// that it writes only where both tensors are parts of one Concat.
  std::vector<int64_t> device_buffers;
  /// Which nodes the preferred runtimes did not get, and why, in sentences.
  std::vector<std::string> fallbacks;
  /// Null unless it is open.
  std::shared_ptr<Symbols> symbols;
  /// Of an open program: the shapes of its inputs, and then of its outputs.
  std::vector<Shape> port_shapes;
  /// By their index in `weights`, the sources of those that a container has not stored in their
  /// transformed form. See transform_weights().
  std::map<int64_t, Tensor> untransformed;
};

inline TensorType type_of(const TensorInfo& info) { return {info.dtype, Shape(info.shape)}; }

}  // namespace edgewise
