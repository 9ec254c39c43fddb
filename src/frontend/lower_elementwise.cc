#include <cmath>

#include "frontend/spelling.h"
#include "ops/elementwise.h"

namespace edgewise::onnx {
namespace {

/// An activation primitive, with defaults for the attributes "alpha" and "beta".
Lowering activation(std::string_view op, double alpha = 0, double beta = 0) {
  return {op, [=](const Site& s) -> Outputs {
            const Attributes& given = s.attributes();
            return {s.b.activate(s.input(0), {kind_named(op), given.real("alpha", alpha),
                                              given.real("beta", beta)})};
          }};
}

/// A two-input primitive, folded over any number of inputs.
Lowering binary(std::string_view op, OpKind primitive) {
  return {op, [=](const Site& s) -> Outputs {
            ValueId result = s.input(0);
            for (size_t i = 1; i < s.inputs.size(); ++i) {
              result = s.b.elementwise(primitive, {result, s.input(i)});
            }
            return {result};
          }};
}

Lowering binary(std::string_view op) { return binary(op, kind_named(op)); }

Lowering mirrored(std::string_view op, OpKind primitive) {
  return {op, [=](const Site& s) -> Outputs {
            return {s.b.elementwise(primitive, {s.input(1), s.input(0)})};
          }};
}

ValueId negation(Builder& b, ValueId x) { return b.with_scalar(Op::kEqual, x, 0); }

Outputs lower_clip(const Site& s) {
  ValueId x = s.input(0);
  std::array bounds = {s.attributes().real("min", -HUGE_VAL), s.attributes().real("max", HUGE_VAL)};
  bool fixed = is_float(s.dtype(0));
  for (size_t i = 0; i < bounds.size(); ++i) {
    if (!s.has(i + 1)) continue;
    const Tensor* bound = s.b.graph().constant(s.input(i + 1));
    fixed = fixed && bound != nullptr && bound->count() == 1;
    if (fixed) bounds[i] = bound->get(0);
  }
  if (fixed) return {s.b.activate(x, {Op::kClip, bounds[0], bounds[1]})};
  require(s.attributes().entries().empty(), "before opset 11, the input must be a float");
  if (s.has(1)) x = s.b.elementwise(Op::kMax, {x, s.input(1)});
  if (s.has(2)) x = s.b.elementwise(Op::kMin, {x, s.input(2)});
  return {x};
}

Outputs lower_relu(const Site& s) {
  if (!is_float(s.dtype(0))) return {s.b.with_scalar(Op::kMax, s.input(0), 0)};
  return {s.b.activate(s.input(0), {Op::kClip, 0, HUGE_VAL})};
}

Outputs lower_abs(const Site& s) {
  const ValueId x = s.input(0);
  if (is_float(s.dtype(0))) return {s.b.activate(x, {Op::kAbs})};
  return {
      s.b.add(Op::kWhere, {s.b.with_scalar(Op::kLess, x, 0), s.b.with_scalar(Op::kMul, x, -1), x})};
}

Outputs lower_pow(const Site& s) {
  const ValueId x = s.input(0);
  const Tensor* exponent = s.b.graph().constant(s.input(1));
  if (exponent != nullptr && exponent->uniform_value() && is_float(s.dtype(0))) {
    const ValueId base = s.b.broadcast(x, broadcast_shapes(s.shape(0), s.shape(1)));
    const double power = *exponent->uniform_value();
    if (power == 0.5) return {s.b.activate(base, {Op::kSqrt})};
    if (power == 1) return {base};
    if (power == 2) return {s.b.add(Op::kMul, {base, base})};
    if (power == 3) return {s.b.add(Op::kMul, {s.b.add(Op::kMul, {base, base}), base})};
  }
  const DType common = s.dtype(0) == s.dtype(1) ? s.dtype(0) : DType::kFloat64;
  const ValueId y = s.b.elementwise(Op::kPow, {s.b.cast(x, common), s.b.cast(s.input(1), common)});
  return {s.b.cast(y, s.dtype(0))};
}

Outputs lower_mod(const Site& s) {
  return {s.b.elementwise(s.flag("fmod") ? Op::kRem : Op::kMod, {s.input(0), s.input(1)})};
}

Outputs lower_mean(const Site& s) {
  const ValueId sum = binary("Add").lower(s)[0];
  return {s.b.with_scalar(Op::kDiv, sum, static_cast<double>(s.inputs.size()))};
}

Outputs lower_gelu(const Site& s) {
  const bool approximate = s.choice("approximate", {"none", "tanh"}) == "tanh";
  return {s.b.activate(s.input(0), {approximate ? Op::kGeluTanh : Op::kGelu})};
}

Outputs lower_elu(const Site& s) {
  return {s.b.activate(s.input(0), {Op::kElu, s.attributes().real("alpha", 1), 1})};
}

Outputs lower_selu(const Site& s) {
  return {s.b.activate(s.input(0), {Op::kElu, s.attributes().real("alpha", 1.6732632423543772),
                                    s.attributes().real("gamma", 1.0507009873554805)})};
}

Outputs lower_swish(const Site& s) {
  return {s.b.activate(s.input(0), {Op::kSilu, s.attributes().real("alpha", 1)})};
}

Outputs lower_celu(const Site& s) {
  const double alpha = s.attributes().real("alpha", 1);
  require(alpha > 0, "alpha must be positive");
  return {s.b.activate(s.b.with_scalar(Op::kDiv, s.input(0), alpha), {Op::kElu, 1, alpha})};
}

Outputs lower_thresholded_relu(const Site& s) {
  const ValueId x = s.input(0), alpha = s.b.filled(s.b.type(x), s.attributes().real("alpha", 1));
  return {where_else(s.b, s.b.add(Op::kLess, {alpha, x}), x, 0)};
}

Outputs lower_shrink(const Site& s) {
  Builder& b = s.b;
  const ValueId x = b.cast(s.input(0), is_float(s.dtype(0)) ? s.dtype(0) : DType::kFloat64);
  const double limit = s.attributes().real("lambd", 0.5), bias = s.attributes().real("bias", 0);
  const ValueId above = b.add(Op::kLess, {b.filled(b.type(x), limit), x});
  const ValueId y =
      b.add(Op::kWhere, {b.with_scalar(Op::kLess, x, -limit), b.with_scalar(Op::kAdd, x, bias),
                         where_else(b, above, b.with_scalar(Op::kSub, x, bias), 0)});
  return {b.cast(y, s.dtype(0))};
}

Outputs lower_bit_shift(const Site& s) {
  const std::string_view direction = s.attributes().text("direction");
  require(direction == "LEFT" || direction == "RIGHT", "direction '{}' is unknown", direction);
  return {s.b.elementwise(direction == "LEFT" ? Op::kShiftLeft : Op::kShiftRight, s.all_inputs())};
}

Outputs lower_bitwise_not(const Site& s) {
  return {s.b.with_scalar(Op::kBitwiseXor, s.input(0), -1)};
}

Outputs lower_bit_cast(const Site& s) {
  return {
      s.b.add(ops::Cast{Op::kBitCast, checked_dtype(s.attributes().integer("to"))}, {s.input(0)})};
}

Outputs lower_cast(const Site& s) {
  return {s.b.cast(s.input(0), checked_dtype(s.attributes().integer("to")))};
}

Outputs lower_dropout(const Site& s) {
  require(!s.has(2) || s.known(2).uniform_value() == 0,
          "it is in training mode; export the model for inference");
  return {s.input(0), s.b.filled({s.opset < 10 ? s.dtype(0) : DType::kBool, s.shape(0)}, 1)};
}

Outputs lower_identity(const Site& s) { return {s.input(0)}; }
Outputs lower_cast_like(const Site& s) { return {s.b.cast(s.input(0), s.dtype(1))}; }
Outputs lower_neg(const Site& s) { return {s.b.with_scalar(Op::kMul, s.input(0), -1)}; }
Outputs lower_not(const Site& s) { return {negation(s.b, s.input(0))}; }
Outputs lower_xor(const Site& s) { return {negation(s.b, binary("Equal").lower(s)[0])}; }
Outputs lower_where(const Site& s) { return {s.b.elementwise(Op::kWhere, s.all_inputs())}; }
Outputs lower_is_nan(const Site& s) {
  return {negation(s.b, s.b.add(Op::kEqual, {s.input(0), s.input(0)}))};
}

Outputs lower_is_inf(const Site& s) {
  const auto equals = [&](std::string_view wanted, double infinity) {
    return s.b.with_scalar(Op::kEqual, s.input(0), s.flag(wanted, true) ? infinity : NAN);
  };
  return {s.b.add(Op::kMax,
                  {equals("detect_negative", -HUGE_VAL), equals("detect_positive", HUGE_VAL)})};
}

std::vector<Lowering> make_table() {
  std::vector<Lowering> table = {
      activation("HardSigmoid", 0.2, 0.5),
      activation("HardSwish", 1.0 / 6, 0.5),
      activation("LeakyRelu", 0.01),
      binary("And", Op::kMin),
      binary("Or", Op::kMax),
      binary("Sum", Op::kAdd),
      mirrored("Greater", Op::kLess),
      mirrored("GreaterOrEqual", Op::kLessOrEqual),
      {"Abs", lower_abs},
      {"BitCast", lower_bit_cast},
      {"BitShift", lower_bit_shift},
      {"BitwiseNot", lower_bitwise_not},
      {"Cast", lower_cast},
      {"CastLike", lower_cast_like},
      {"Celu", lower_celu},
      {"Clip", lower_clip},
      {"Dropout", lower_dropout},
      {"Elu", lower_elu},
      {"Gelu", lower_gelu},
      {"Identity", lower_identity},
      {"IsInf", lower_is_inf},
      {"IsNaN", lower_is_nan},
      {"Mean", lower_mean},
      {"Mod", lower_mod},
      {"Neg", lower_neg},
      {"Not", lower_not},
      {"Pow", lower_pow},
      {"Relu", lower_relu},
      {"Selu", lower_selu},
      {"Shrink", lower_shrink},
      {"Swish", lower_swish},
      {"ThresholdedRelu", lower_thresholded_relu},
      {"Where", lower_where},
      {"Xor", lower_xor},
  };
  for (const char* op : {"Add", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Div", "Equal", "Less",
                         "LessOrEqual", "Max", "Min", "Mul", "PRelu", "Sub"}) {
    table.push_back(binary(op));
  }
  for (const char* op :
       {"Acos", "Acosh", "Asin",     "Asinh",    "Atan", "Atanh",      "Ceil",  "Cos",     "Cosh",
        "Erf",  "Exp",   "Floor",    "Log",      "Mish", "Reciprocal", "Round", "Sigmoid", "Sign",
        "Sin",  "Sinh",  "Softplus", "Softsign", "Sqrt", "Tan",        "Tanh"}) {
    table.push_back(activation(op));
  }
  return table;
}

}  // namespace

std::span<const Lowering> elementwise_lowerings() {
  static const std::vector<Lowering> table = make_table();
  return table;
}

}  // namespace edgewise::onnx
