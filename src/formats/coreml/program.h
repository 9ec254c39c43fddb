// An ML Program, which is what a Core ML package holds: operations in Apple's language MIL.
#pragma once

#include <set>

#include "base/attributes.h"
#include "base/tensor.h"

namespace edgewise::coreml {

inline constexpr size_t kMaxProgramRank = 5;

using Var = int32_t;

/// The bits of the nearest float16, except that a finite number stays finite.
uint16_t to_half(float value);
/// Dense, in the element type `to`, and saturated.
Tensor converted(const Tensor& tensor, DType to);

/// A tensor of float16, float32, int32, int8, uint8 or bool.
struct Variable {
  TensorType type;
  /// In any element type. It is converted when it is written.
  std::optional<Tensor> constant;
};

/// A parameter that takes a tuple has several operands of one name.
struct Operand {
  std::string_view name;
  Var var = 0;

  auto operator<=>(const Operand&) const = default;
};

/// Integers are written as int32, and reals in the operation's type of float.
using Setting = std::variant<bool, int64_t, double, std::string, Ints, std::vector<bool>>;
using Settings = std::map<std::string_view, Setting>;

struct Operation {
  std::string_view type;
  std::vector<Operand> operands;
  /// Apple's parser wants even those that have a default.
  Settings settings;
  Var result = 0;
  /// The node of the model that it comes from.
  std::string source;

  bool operator==(const Operation&) const = default;
};

/// An input or an output. Its name is an identifier.
struct Feature {
  std::string name;
  Var var = 0;
};

/// Each output is the result of an operation of its own.
struct Program {
  Var add_variable(const TensorType& type, std::optional<Tensor> constant = std::nullopt);
  const TensorType& type(Var x) const { return variables[x].type; }
  bool is_constant(Var x) const { return variables[x].constant.has_value(); }
  /// Whether its result or its first operand is.
  bool is_float32(const Operation& op) const {
    return type(op.result).dtype == DType::kFloat32 ||
           type(op.operands[0].var).dtype == DType::kFloat32;
  }

  /// Drops the operations that no output needs.
  void drop_dead_code();

  std::vector<Variable> variables;
  std::vector<Operation> operations;
  std::vector<Feature> inputs;
  std::vector<Feature> outputs;
};

/// Hands out distinct names that MIL accepts.
class Identifiers {
 public:
  /// False if it is invalid or taken.
  bool take_as_is(const std::string& name);
  /// `wanted` itself if that is valid and free, or else something like it.
  std::string take(std::string_view wanted);

 private:
  std::set<std::string> taken_;
};

}  // namespace edgewise::coreml
