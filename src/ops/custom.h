#pragma once

#include "edgewise/custom_op.h"
#include "ops/op.h"

namespace edgewise {

/// The primitive that stands for every operator that a user has registered. Its reference runs the
/// operator's own kernel on copies, so it allocates, and only folds constants.
struct ops::Custom {
  static constexpr OpKind kind = Op::kCustom;
  /// Such as "com.example.Swish".
  std::string name;
  Attributes attributes;

  /// Throws, with the cure, unless it is registered.
  const CustomOp& definition() const;

  void fields(Fields f) { f("custom_op", name), f.nested("custom.", attributes); }
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types) const { return {}; }
};

namespace custom {

/// Adds all of `ops` to the process's registry, for good, or throws and adds none.
void register_all(std::vector<CustomOp> ops);
bool is_registered(std::string_view name);

/// The strides of a dense tensor that is channels-last, or else row-major.
Dims dense_strides(const Shape& shape, ew_layout layout);
/// What `layout` asks of operand `i` of a node with that many `inputs`. Empty operands, and outputs
/// after the first, are always row-major.
inline ew_layout asked_of(ew_layout layout, size_t i, size_t inputs, const TensorType& type) {
  return i > inputs || type.count() == 0 ? ew_layout{EW_ROW_MAJOR} : layout;
}

/// A node as its operator's functions see it. Whatever they throw becomes an Error that names it.
class Invocation {
 public:
  /// This is enough for infer(). For the rest, place() every operand.
  Invocation(ops::Custom node, Types inputs, ew_layout layout = EW_ROW_MAJOR);
  Invocation(const Invocation&) = delete;
  Invocation& operator=(const Invocation&) = delete;

  /// Says where operand `i` lies in its buffer, in elements. The outputs follow the inputs.
  void place(size_t i, const TensorType& type, const Dims& strides, int64_t offset);

  const CustomOp& op() const { return op_; }
  /// Its operands have no data.
  ew_node node() const { return node_over(operands_); }

  TensorTypes infer() const;
  int64_t parts() const;
  /// `buffers` holds the start of each operand's buffer. Does not allocate.
  void run(std::span<std::byte* const> buffers, int64_t first, int64_t end) const;

 private:
  /// Always whole, so that a careless shape rule reads zeros for an input that is missing.
  using Operands = std::array<ew_operand, EW_MAX_OPERANDS>;

  ew_node node_over(const Operands& operands) const;

  ops::Custom node_;
  const CustomOp& op_;
  std::vector<ew_attribute> own_attributes_;  ///< They point into `node_`.
  size_t inputs_;
  size_t outputs_ = 0;
  ew_layout layout_;
  Operands operands_{};
  std::array<int64_t, EW_MAX_OPERANDS> byte_offsets_{};
};

}  // namespace custom
}  // namespace edgewise
