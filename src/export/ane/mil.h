#pragma once

#include <functional>

#include "formats/coreml/program.h"
#include "ops/activation.h"

namespace edgewise::ane {

using coreml::Settings;
using coreml::Var;

/// The type in which a program holds elements of `dtype`. Bools and 8-bit integers are exact in
/// float16, which is the only type that the Neural Engine computes in.
DType held_type(DType dtype);
/// The operation that does just what a primitive does.
std::string_view mil_name(OpKind kind);

/// Appends MIL operations to a program. One that repeats an earlier one is that one.
class Mil {
 public:
  coreml::Program& program() { return program_; }
  TensorType type(Var x) const { return program_.type(x); }
  Shape shape(Var x) const { return type(x).shape; }
  DType dtype(Var x) const { return type(x).dtype; }
  std::optional<Tensor> known(Var x) const { return program_.variables[x].constant; }

  /// The node that new operations come from.
  void set_source(std::string source) { source_ = std::move(source); }

  /// Forms are written for float16. While this is on, float32 takes its place in all that is added.
  void set_wide(bool wide) { wide_ = wide; }

  Var constant(const Tensor& tensor);
  Var scalar(DType dtype, double value);
  Var add(std::string_view op, std::vector<coreml::Operand> operands, Settings settings,
          const TensorType& result);
  /// A variable of its own that holds `x` as `dtype`.
  Var output(Var x, DType dtype);

  Var unary(std::string_view op, Var x, Settings settings = {});
  /// These broadcast.
  Var binary(std::string_view op, Var x, Var y);
  Var with_scalar(std::string_view op, Var x, double y);
  Var compare(std::string_view op, Var x, Var y);
  Var select(Var condition, Var a, Var b);

  Var cast(Var x, DType to);
  Var map_constant(Var x, const std::function<double(double)>& function);
  /// Brings finite numbers within float16, and leaves infinities as they are.
  Var saturate(Var x);
  Var activate(Var x, const Activation& activation);
  /// The axes stay, with one element.
  Var reduce(std::string_view op, Var x, const Ints& axes);
  Var matmul(Var x, Var y, bool transpose_x = false, bool transpose_y = false);

  Var view(Var x, const Shape& to, const Layout& view);
  Var reshape(Var x, const Shape& to);
  Var slice(Var x, size_t axis, int64_t start, int64_t size);
  /// Repeats the axes that have one element.
  Var expand(Var x, const Shape& to);
  Var concat(std::span<const Var> parts, size_t axis);
  Var gather(Var x, Var indices, size_t axis);
  /// `pads` has the counts before and after the first axis, then those of the next.
  Var pad(Var x, const Ints& pads, double value);

 private:
  using Key = std::tuple<std::string_view, std::vector<coreml::Operand>, Settings, DType>;

  DType actual(DType dtype) const {
    return wide_ && dtype == DType::kFloat16 ? DType::kFloat32 : dtype;
  }
  /// The operand of the `op` that makes `x`, if one does.
  std::optional<Var> operand_of(Var x, std::string_view op) const;
  Var append(std::string_view op, std::vector<coreml::Operand> operands, Settings settings,
             const TensorType& result);
  Var clip(Var x, double low, double high);
  Var round_to_even(Var x);
  Var strided_slice(Var x, const Shape& to, const Dims& starts, const Dims& steps);
  std::optional<Var> upsample(Var x, const Shape& to, const Layout& view);

  coreml::Program program_;
  std::string source_;
  bool wide_ = false;
  std::map<Key, Var> results_;
  std::map<Var, size_t> producers_;
};

}  // namespace edgewise::ane
