// Primitives written in simpler ones, for targets that lack them. Each asks for what it needs.
#pragma once

#include "ops/matmul.h"
#include "passes/rules.h"

namespace edgewise {

/// Gives fused residuals and activations nodes of their own. With `keeps_clips`, a Clip stays in
/// the node before it.
Graph unfuse(const Graph& graph, bool keeps_clips = false);

/// Decomposes SiLU, hard-swish, both GELUs, Softsign and Cosh, as far as a target `lacks` them. It
/// does not look into fused nodes.
Rule decompose_activations(bool (*lacks)(const Activation&));
/// Whether `f` is SiLU, or a hard-swish with another slope than ONNX's.
bool is_nonstandard_gate(const Activation& f);

/// `shape` as [before, axis, after].
Shape around_axis(const Shape& shape, size_t axis);
/// A Concat or a Pad with more axes than that works on the three around its own.
Rule flatten_axes(size_t max_rank);

struct AttentionStyle {
  /// Whether each head has nodes of its own.
  bool splits_heads = false;
  /// Whether the target's floats have a NaN to test for.
  bool has_nans = true;
};
/// Attention becomes two MatMuls, a Softmax and elementwise nodes.
Rule decompose_attention(const AttentionStyle& style = {});

/// The extents of a layout's modes, and the same with 1 for those that only repeat.
std::pair<Shape, Shape> all_and_distinct(const Layout& layout);

/// For an operand of Attention, whose one batch axis includes the heads: they are the part of it
/// that lies side by side within each token's channels.
int64_t count_heads(const Graph& graph, ValueId operand);

/// What the scale, the mask and the guards of Attention mean, in steps that a subclass writes: as
/// nodes of a graph, or as a target's own operations on tensors that it has arranged.
class AttentionWriter {
 public:
  virtual ~AttentionWriter() = default;

  /// Computes all heads at once if `heads` is 1, and otherwise one after the other.
  ValueId write(const ops::Attention& op, std::vector<ValueId> operands, int64_t heads);

 private:
  ValueId attend(const ops::Attention& op, const std::vector<ValueId>& operands);

  virtual ValueId scale(ValueId queries, double factor) = 0;
  /// One head of `x`, which is the operand of that index.
  virtual ValueId take_head(ValueId x, size_t operand, int64_t head, int64_t heads) = 0;
  virtual ValueId join_heads(const std::vector<ValueId>& results) = 0;
  virtual ValueId score(ValueId queries, ValueId keys) = 0;
  virtual ValueId is_at_most(ValueId mask, double bound) = 0;
  /// `mask`, with `value` for minus infinity.
  virtual ValueId fill(ValueId mask, double value) = 0;
  /// `x`, with zeros where `condition` holds.
  virtual ValueId zero(ValueId x, ValueId condition) = 0;
  /// Over the keys, of the sum of the two.
  virtual ValueId softmax(ValueId scores, std::optional<ValueId> mask) = 0;
  /// The highest of `mask` for each query, arranged as the result is. Empty if it is known to be
  /// finite.
  virtual std::optional<ValueId> highest(ValueId mask) = 0;
  /// Empty if the target cannot tell.
  virtual std::optional<ValueId> is_nan(ValueId /*weights*/) { return std::nullopt; }
  virtual ValueId mix(ValueId weights, ValueId values) = 0;
};

}  // namespace edgewise
