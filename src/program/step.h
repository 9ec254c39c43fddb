#pragma once

#include "base/float16.h"
#include "ops/op.h"

namespace edgewise {

/// Where a tensor lives. Containers store these numbers.
enum class Space : uint8_t {
  kArena,
  kWeights,
  kInput,
  kOutput,
  kTile,    ///< The memory of one thread, for what lives and dies within one tile.
  kDevice,  ///< The GPU's memory. The location is an index into Program::device_buffers.
};

/// A tensor as one step sees it.
struct Operand {
  TensorType type;
  /// Positions are in elements, from the start of the buffer.
  Layout layout;
  /// For weights that a kernel wants padded or transformed: the shape that `layout` describes.
  std::optional<Shape> packed_shape;
  Space space = Space::kArena;
  /// The buffer: a byte offset in the arena or the tile, or else an index into the program's list.
  /// In an open program, the arena's buffers are such a list too.
  int64_t location = 0;
  /// In a tiled step, how many elements further on each tile finds its part.
  int64_t tile_stride = 0;

  const Shape& shape() const { return type.shape; }
  const Shape& stored_shape() const { return packed_shape ? *packed_shape : type.shape; }
  /// The size of the buffer up to the last element that any tile uses.
  Size end_bytes(int64_t tiles = 1) const;
  /// The size of the elements used, counting each once.
  int64_t stored_bytes() const;
};

/// "row-major", "channels-last", or else the layout's modes.
std::string describe_layout(const Operand& operand);

/// A way to compute a step that the planner passed over.
struct RunnerUp {
  std::string kernel;
  std::string layout;  ///< Of its output; see describe_layout().
  double nanoseconds = 0;
  /// What the layout conversions around it would have cost more than those of the chosen kernel.
  double conversion_nanoseconds = 0;
  bool measured = false;
};

/// The runtime that can take any step.
inline constexpr std::string_view kCpu = "cpu";

/// Of a step on the CPU.
inline constexpr size_t kMaxOperands = 16;

/// What the planner has found out or chosen for a step, beyond its operator.
struct StepHints {
  /// The share of its first input that is likely to be zero, if its kernel counts on that.
  double zeros = 0;
  HalfHazard half_hazard = HalfHazard::kNone;
  /// On a device that may store float32 tensors as float16: the operands that stay in float32.
  Ints float32_operands;
  /// The sides of a GPU's work group, if tuning chose them.
  Ints work_group;
  /// How often a CPU kernel doubles the rows that it takes at once, or halves them if negative.
  int64_t blocking = 0;
  /// Whether its threads share out the columns where they would share out the rows, and the
  /// reverse.
  bool other_split = false;

  void fields(Fields f);
};

/// One call of one kernel. It computes a primitive of the canonical graph, or a Copy.
struct Step {
  std::string runtime;
  std::string kernel;
  Op op;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  /// The model's nodes that it stands for, first the one that it computes.
  std::vector<std::string> sources;
  /// What the planner expects it to take on one thread.
  double nanoseconds = 0;
  /// Whether that comes from a timing, and not from the backend's model.
  bool measured = false;
  std::vector<RunnerUp> runners_up;
  /// Names what it computes and with which kernel, apart from layouts and tiles. Timings are filed
  /// under this.
  uint64_t key = 0;
  /// A large batch runs as this many tiles, and the operands are those of the first.
  int64_t tiles = 1;
  /// Whether each tile comes here straight from the step before, while it is in cache.
  bool joins_previous = false;
  StepHints hints;

  const Operand& output() const { return outputs[0]; }
  /// The inputs, then the outputs.
  size_t operand_count() const { return inputs.size() + outputs.size(); }
  const Operand& operand(size_t i) const {
    return i < inputs.size() ? inputs[i] : outputs[i - inputs.size()];
  }
  Operand& operand(size_t i) { return i < inputs.size() ? inputs[i] : outputs[i - inputs.size()]; }
  std::vector<TensorType> input_types() const;
  /// Bytes read and written, counting each stored element once.
  int64_t bytes_moved() const;
  bool is_copy() const { return op == Op::kCopy; }
  bool keeps_float32(size_t operand) const {
    return std::ranges::count(hints.float32_operands, static_cast<int64_t>(operand)) > 0;
  }
  /// What messages call it.
  std::string_view name() const { return sources.empty() ? op.name() : sources.front(); }
  /// Those of its operator and its hints, as containers store them.
  Attributes attributes() const;
};

/// See Step::key. `transforms` tells whether its kernel has its weights transformed.
uint64_t key_of(const Step& step, bool transforms);

/// With `change` applied to each size of its operator and its operands.
Step with_sizes(Step step, const Fields::SizeChange& change);
inline Step at_typical_sizes(const Step& step) { return with_sizes(step, &Size::typical); }

}  // namespace edgewise
