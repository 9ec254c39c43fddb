// A lowering turns one ONNX operator into primitives. To add an operator, write its function in the
// lower_*.cc file of its family, and give it a line in the table that ends that file.
#pragma once

#include "formats/onnx/model.h"
#include "graph/builder.h"

namespace edgewise::onnx {

inline constexpr int64_t kOldestOpset = 7;
/// The last opset whose operators have been read against their lowerings.
inline constexpr int64_t kNewestOpset = 29;

using Outputs = std::vector<ValueId>;
/// Optional inputs that are left out have no value.
using Operands = std::vector<std::optional<ValueId>>;

/// Thrown by a lowering that needs the contents of a tensor which only a run can give. The importer
/// then ends the graph there, and lowers the node again once that tensor is known.
struct ValueNeeded {
  ValueId value;
};

struct Deferred;

/// What a lowering sees: an ONNX node whose inputs have been imported, and the graph's builder.
struct Context {
  Builder& b;
  const Node& node;
  int64_t opset;
  const Operands& inputs;
  /// Null unless the node is the model's own; see control_flow.h.
  Deferred* deferred = nullptr;
  /// Whether weights that are quantized in blocks may stay so. Otherwise they become floats.
  bool keeps_blocks = false;

  const Attributes& attributes() const { return node.attributes; }
  int64_t integer(std::string_view name) const { return attributes().integer(name); }
  int64_t integer(std::string_view name, int64_t fallback) const {
    return attributes().integer(name, fallback);
  }
  double real(std::string_view name, double fallback) const {
    return attributes().real(name, fallback);
  }
  bool flag(std::string_view name, bool fallback = false) const {
    return integer(name, fallback) != 0;
  }
  DType type_attribute(std::string_view name, DType fallback) const;
  /// An attribute that must be one of `choices`. The first is the default.
  std::string_view choice(std::string_view name,
                          std::initializer_list<std::string_view> choices) const;
  /// The attribute "axis" as an axis of input 0.
  size_t axis(int64_t fallback) const;

  bool has(size_t i) const { return i < inputs.size() && inputs[i]; }
  /// Some operators take an empty tensor for an input that is left out.
  bool has_elements(size_t i) const { return has(i) && element_count(shape(i)) > 0; }
  bool has_output(size_t i) const { return i < node.outputs.size() && !node.outputs[i].empty(); }
  /// Throws if it is missing.
  ValueId input(size_t i) const;
  std::optional<ValueId> optional(size_t i) const { return has(i) ? inputs[i] : std::nullopt; }
  std::vector<ValueId> all_inputs() const;
  const Shape& shape(size_t i) const { return b.shape(input(i)); }
  size_t rank(size_t i) const { return shape(i).size(); }
  DType dtype(size_t i) const { return b.dtype(input(i)); }
  /// Null unless the input is a constant.
  const Tensor* constant(size_t i) const { return b.graph().constant(input(i)); }

  /// An input that decides a shape. See known_value().
  Tensor known(size_t i) const;
  /// The same for an input that must be one number.
  Tensor known_scalar(size_t i) const;
  int64_t known_integer(size_t i) const { return known_scalar(i).get_int(0); }
  double known_real(size_t i) const { return known_scalar(i).get(0); }
  /// As known(), for integers that may stay open.
  Sizes sizes(size_t i) const;
  Size size(size_t i) const;
  /// Integers that older opsets give as an attribute, and newer ones as input `i`.
  std::optional<Sizes> sizes(std::string_view attribute, size_t i) const;
  std::optional<Ints> ints(std::string_view attribute, size_t i) const;

  /// Throws unless input `i` has from `least` to `most` dimensions.
  void expect_rank(size_t i, size_t least, size_t most) const;
  void expect_rank(size_t i, size_t rank) const { expect_rank(i, rank, rank); }
  /// Throws unless input `i` is absent or has this shape.
  void expect_shape(size_t i, const Shape& expected) const;
  /// Throws if the node has the attribute `name`, which repeats a size, with another value.
  void expect_stated(std::string_view name, int64_t actual) const;
  /// Throws if input `i` is given, since it has no meaning `because` of something.
  void refuse_input(size_t i, std::string_view because) const;
};

/// A function that lowers a node to one value or to several. Operators that share one bind its
/// further arguments, as in Lower(lower_pool, Op::kMaxPool).
struct Lower : std::function<Outputs(const Context&)> {
  template <typename Result, typename... Bound>
  Lower(Result (*lower)(const Context&, Bound...), std::type_identity_t<Bound>... bound)
      : function([=](const Context& c) { return Outputs{lower(c, bound...)}; }) {}
};

inline constexpr size_t kAnyCount = SIZE_MAX;

/// The line of one ONNX operator in a table. A node with any other input or attribute than the
/// line states is refused, so nothing is silently ignored.
struct Lowering {
  /// Whether it serves all registered operators, which judge their nodes themselves.
  bool is_custom() const { return op.empty(); }

  /// As full_op() gives it, such as "Conv" or "com.microsoft.QGemm".
  std::string_view op;
  Lower lower;
  /// The most inputs that a node may have.
  size_t inputs = 1;
  /// Their names, with spaces between them. Those that are no number, text or list of numbers have
  /// a type, as in "value:tensor", "body:graph" and "activations:texts". The lowering must read
  /// each, unless a comment at the line says why it cannot change a result beyond its rounding.
  std::string_view attributes;
  /// From this opset on, it replaces an earlier line of the operator.
  int64_t since = 0;
  /// Later opsets are refused.
  int64_t until = kNewestOpset;
  /// So are earlier ones than this.
  int64_t oldest = kOldestOpset;
};
using Lowerings = std::vector<Lowering>;

Lowerings attention_lowerings();
Lowerings block_lowerings();
Lowerings control_flow_lowerings();
Lowerings convolution_lowerings();
Lowerings elementwise_lowerings();
Lowerings grouped_attention_lowerings();
Lowerings index_lowerings();
Lowerings integer_lowerings();
Lowerings matmul_lowerings();
Lowerings norm_lowerings();
Lowerings quantized_lowerings();
Lowerings random_lowerings();
Lowerings recurrent_lowerings();
Lowerings reduce_lowerings();
Lowerings resize_lowerings();
Lowerings sequence_lowerings();
Lowerings shape_lowerings();
Lowerings signal_lowerings();

/// Whether an input of the operator may be a sequence or an optional.
bool takes_containers(std::string_view op);

/// That of a built-in operator, or else of one that a user has registered. Null if there is none.
const Lowering* find_lowering(std::string_view op, int64_t opset = kNewestOpset);
/// Throws if `node` has an attribute or an input that `lowering` does not take.
void check_signature(const Node& node, const Lowering& lowering);

/// Adds the primitives for another ONNX operator, in its latest version, with that many `outputs`.
Outputs add_onnx_many(Builder& b, std::string_view op, const Operands& inputs, size_t outputs,
                      Attributes attributes = {});
inline ValueId add_onnx(Builder& b, std::string_view op, const Operands& inputs,
                        Attributes attributes = {}) {
  return add_onnx_many(b, op, inputs, 1, std::move(attributes))[0];
}

}  // namespace edgewise::onnx
