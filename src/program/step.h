#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/attributes.h"
#include "base/layout.h"

namespace edgewise {

/// Where a tensor lives. Containers store these numbers.
enum class Space : uint8_t { kArena, kWeights, kInput, kOutput };

/// A tensor as one step sees it.
struct Operand {
  TensorType type;
  /// Positions are in elements, from the start of the buffer.
  Layout layout;
  /// For weights that a kernel wants padded or transformed: the shape that `layout` describes.
  std::optional<Shape> packed_shape;
  Space space = Space::kArena;
  /// The buffer: a byte offset in the arena, or else an index into the program's list.
  int64_t location = 0;

  const Shape& shape() const { return type.shape; }
  const Shape& stored_shape() const { return packed_shape ? *packed_shape : type.shape; }
  /// The size of the buffer up to the last element used.
  int64_t end_bytes() const;
};

/// One call of one kernel. It computes a primitive of the canonical graph, or a Copy.
struct Step {
  std::string runtime;
  std::string kernel;
  std::string op;
  Attributes attributes;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  /// The model's nodes that it stands for.
  std::vector<std::string> sources;
  /// What the planner expects it to take on one thread.
  double nanoseconds = 0;

  const Operand& output() const { return outputs[0]; }
  std::vector<TensorType> input_types() const;
  /// Bytes read and written, counting each stored element once.
  int64_t bytes_moved() const;
  bool is_copy() const { return op == "Copy"; }
};

}  // namespace edgewise
