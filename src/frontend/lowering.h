#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "formats/onnx/model.h"
#include "graph/builder.h"
#include "ops/window.h"

namespace edgewise::onnx {

/// Thrown by a lowering that needs the contents of a tensor which only a run can give. The importer
/// then ends the graph there, and lowers the node again once that tensor is known.
struct Undecided {
  ValueId value;
};

/// An output of which only the first `count` entries along `axis` are real.
struct Trim {
  size_t output;
  size_t axis;
  /// One int64, which a run computes.
  ValueId count;
};

/// An ONNX node whose inputs have been imported.
struct Site {
  Builder& b;
  const Node& node;
  int64_t opset;
  std::span<const std::optional<ValueId>> inputs;
  /// An output whose size depends on data is returned at its largest size, and listed here.
  std::vector<Trim>* trims = nullptr;

  const Attributes& attributes() const { return node.attributes; }
  bool flag(std::string_view name, bool fallback = false) const {
    return attributes().integer(name, fallback ? 1 : 0) != 0;
  }

  /// The attribute `name`, which must be one of `choices`. The first is the default.
  std::string_view choice(std::string_view name,
                          std::initializer_list<std::string_view> choices) const;

  bool has(size_t i) const { return i < inputs.size() && inputs[i]; }
  /// Throws if it is missing.
  ValueId input(size_t i) const;
  std::vector<ValueId> all_inputs() const;
  /// Throws if input `i` is given, since it has no meaning `because` of something.
  void refuse_input(size_t i, std::string_view because) const;
  const Shape& shape(size_t i) const { return b.shape(input(i)); }
  size_t rank(size_t i) const { return shape(i).size(); }
  DType dtype(size_t i) const { return b.dtype(input(i)); }

  /// An input that decides a shape. Throws Undecided unless it is a constant.
  const Tensor& known(size_t i) const;
  /// Integers that older opsets give as an attribute, and newer ones as input `i`.
  std::optional<Ints> ints(std::string_view attribute, size_t i) const;
  /// The attribute "axis" as an axis of input 0.
  size_t axis(int64_t fallback) const;

  /// The result of the ONNX operator `op` on `operands`, with this node's attributes.
  ValueId lower_as(std::string_view op, const std::vector<ValueId>& operands) const;
};

/// Counts a negative axis from the end. Throws if it is out of range.
size_t checked_axis(int64_t axis, size_t rank);
/// The same for a list, which must not repeat an axis.
Dims checked_axes(std::span<const int64_t> axes, size_t rank);

using Outputs = std::vector<ValueId>;

/// How one ONNX operator is spelled in primitives.
struct Lowering {
  std::string_view op;
  std::function<Outputs(const Site&)> lower;
};

/// Null if there is none. An operator of another domain is named as in "com.microsoft.QGemm".
const Lowering* find_lowering(std::string_view op);

/// Null unless a custom operator of that name is registered.
const Lowering* find_custom_lowering(std::string_view op);
/// Whether a custom operator, and no built-in one, lowers the node.
bool is_custom(const Node& node);

// Each family has one file, which ends in its table.
std::span<const Lowering> attention_lowerings();
std::span<const Lowering> elementwise_lowerings();
std::span<const Lowering> fused_lowerings();
std::span<const Lowering> fused_attention_lowerings();
std::span<const Lowering> gather_lowerings();
std::span<const Lowering> index_lowerings();
std::span<const Lowering> integer_lowerings();
std::span<const Lowering> loss_lowerings();
std::span<const Lowering> norm_lowerings();
std::span<const Lowering> pool_lowerings();
std::span<const Lowering> product_lowerings();
std::span<const Lowering> quantized_lowerings();
std::span<const Lowering> recurrent_lowerings();
std::span<const Lowering> reduce_lowerings();
std::span<const Lowering> resize_lowerings();
std::span<const Lowering> sample_lowerings();
std::span<const Lowering> select_lowerings();
std::span<const Lowering> shape_lowerings();
std::span<const Lowering> signal_lowerings();
std::span<const Lowering> spatial_lowerings();

/// Applies a reduction primitive along `axes`, which keep size 1.
ValueId reduce(Builder& b, const Op& op, ValueId x, const Dims& axes);

/// The node's window, with auto_pad turned into pads.
Window resolved_window(const Site& s, std::span<const int64_t> kernel_shape);
/// Adds a windowed primitive. One spatial axis becomes two, so that the 2-D kernels serve it.
ValueId add_windowed(Builder& b, const Op& op, std::vector<ValueId> inputs, Window window);
/// A convolution's weights, with their first axis split into groups.
ValueId grouped_weights(const Site& s);

/// An attribute for spelling Attention without its zeros for a query whose keys are all hidden.
inline constexpr std::string_view kUnguarded = "unguarded";

}  // namespace edgewise::onnx
