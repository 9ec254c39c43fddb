// Operators that compute each element from those in the same place.

#include "frontend/common.h"
#include "ops/elementwise.h"

namespace edgewise::onnx {
namespace {

/// The node's "alpha" and "beta" replace those of `defaults`.
ValueId lower_activation(const Context& c, Activation defaults) {
  return c.b.activate(c.input(0), read_fields(c.attributes(), defaults));
}

ValueId lower_biased_activation(const Context& c, OpKind kind) {
  return c.b.activate(plus_input(c, c.input(0), 1), {kind});
}

/// A two-input primitive, folded over any number of inputs.
ValueId lower_variadic(const Context& c, OpKind kind) {
  ValueId y = c.input(0);
  for (size_t i = 1; i < c.inputs.size(); ++i) y = c.b.elementwise(kind, {y, c.input(i)});
  return y;
}

ValueId lower_with_scalar(const Context& c, OpKind kind, double scalar) {
  return c.b.with_scalar(kind, c.input(0), scalar);
}

ValueId lower_binary(const Context& c, OpKind kind) {
  return c.b.elementwise(kind, {c.input(0), c.input(1)});
}

ValueId lower_swapped(const Context& c, OpKind kind) {
  return c.b.elementwise(kind, {c.input(1), c.input(0)});
}

ValueId negation(Builder& b, ValueId x) { return b.with_scalar(Op::kEqual, x, 0); }

ValueId lower_clip(const Context& c) {
  ValueId x = c.input(0);
  std::array bounds = {c.real("min", -HUGE_VAL), c.real("max", HUGE_VAL)};
  bool fixed = is_float(c.dtype(0));
  for (size_t i = 0; i < bounds.size(); ++i) {
    if (!c.has(i + 1)) continue;
    const Tensor* bound = c.constant(i + 1);
    fixed = fixed && bound != nullptr && bound->count() == 1;
    if (fixed) bounds[i] = bound->get(0);
  }
  if (fixed) return c.b.activate(x, {Op::kClip, bounds[0], bounds[1]});
  require<InvalidModelError>(c.attributes().entries().empty(),
                             "before opset 11, the input must be a float");
  if (c.has(1)) x = c.b.elementwise(Op::kMax, {x, c.input(1)});
  if (c.has(2)) x = c.b.elementwise(Op::kMin, {x, c.input(2)});
  return x;
}

ValueId lower_relu(const Context& c) {
  if (!is_float(c.dtype(0))) return c.b.with_scalar(Op::kMax, c.input(0), 0);
  return c.b.activate(c.input(0), {Op::kClip, 0, HUGE_VAL});
}

ValueId lower_abs(const Context& c) {
  const ValueId x = c.input(0);
  if (is_float(c.dtype(0))) return magnitude(c.b, x);
  return c.b.add(Op::kWhere,
                 {c.b.with_scalar(Op::kLess, x, 0), c.b.with_scalar(Op::kMul, x, -1), x});
}

ValueId lower_pow(const Context& c) {
  const ValueId x = c.input(0);
  const Tensor* exponent = c.constant(1);
  if (exponent != nullptr && exponent->uniform_value() && is_float(c.dtype(0))) {
    const ValueId base = c.b.broadcast(x, broadcast_shapes(c.shape(0), c.shape(1)));
    const double power = *exponent->uniform_value();
    if (power == 0.5) return square_root(c.b, base);
    if (power == 1) return base;
    if (power == 2) return square(c.b, base);
    if (power == 3) return c.b.add(Op::kMul, {square(c.b, base), base});
  }
  const DType common = c.dtype(0) == c.dtype(1) ? c.dtype(0) : DType::kFloat64;
  const ValueId y = c.b.elementwise(Op::kPow, {c.b.cast(x, common), c.b.cast(c.input(1), common)});
  return c.b.cast(y, c.dtype(0));
}

ValueId lower_mod(const Context& c) {
  return lower_binary(c, c.flag("fmod") ? Op::kRem : Op::kMod);
}

ValueId lower_mean(const Context& c) {
  const ValueId sum = lower_variadic(c, Op::kAdd);
  return c.b.with_scalar(Op::kDiv, sum, static_cast<double>(c.inputs.size()));
}

ValueId lower_gelu(const Context& c) {
  const bool approximate = c.choice("approximate", {"none", "tanh"}) == "tanh";
  return c.b.activate(c.input(0), {approximate ? Op::kGeluTanh : Op::kGelu});
}

ValueId lower_selu(const Context& c) {
  return c.b.activate(c.input(0), {Op::kElu, c.real("alpha", 1.6732632423543772),
                                   c.real("gamma", 1.0507009873554805)});
}

ValueId lower_celu(const Context& c) {
  const double alpha = c.real("alpha", 1);
  require<UnsupportedError>(alpha > 0, "alpha must be positive");
  return c.b.activate(c.b.with_scalar(Op::kDiv, c.input(0), alpha), {Op::kElu, 1, alpha});
}

ValueId lower_thresholded_relu(const Context& c) {
  const ValueId x = c.input(0), alpha = c.b.filled(c.b.type(x), c.real("alpha", 1));
  return where_else(c.b, c.b.add(Op::kLess, {alpha, x}), x, 0);
}

ValueId lower_shrink(const Context& c) {
  Builder& b = c.b;
  const ValueId x = b.cast(c.input(0), is_float(c.dtype(0)) ? c.dtype(0) : DType::kFloat64);
  const double limit = c.real("lambd", 0.5), bias = c.real("bias", 0);
  const ValueId above = b.add(Op::kLess, {b.filled(b.type(x), limit), x});
  const ValueId y =
      b.add(Op::kWhere, {b.with_scalar(Op::kLess, x, -limit), b.with_scalar(Op::kAdd, x, bias),
                         where_else(b, above, b.with_scalar(Op::kSub, x, bias), 0)});
  return b.cast(y, c.dtype(0));
}

ValueId lower_bit_shift(const Context& c) {
  const std::string_view direction = c.attributes().text("direction");
  require<InvalidModelError>(direction == "LEFT" || direction == "RIGHT",
                             "direction '{}' is unknown", direction);
  return lower_binary(c, direction == "LEFT" ? Op::kShiftLeft : Op::kShiftRight);
}

ValueId lower_cast(const Context& c, OpKind kind) {
  const DType to = checked_dtype(c.integer("to"));
  return to == c.dtype(0) ? c.input(0) : c.b.add(ops::Cast{kind, to}, {c.input(0)});
}

Outputs lower_dropout(const Context& c) {
  const auto is_zero = [&](size_t i) { return c.known(i).uniform_value() == 0; };
  require<UnsupportedError>(!c.has(2) || is_zero(2) || (c.has(1) && is_zero(1)),
                            "it is in training mode; export the model for inference");
  return {c.input(0), c.b.filled({c.opset < 10 ? c.dtype(0) : DType::kBool, c.shape(0)}, 1)};
}

ValueId lower_identity(const Context& c) { return c.input(0); }
ValueId lower_cast_like(const Context& c) { return c.b.cast(c.input(0), c.dtype(1)); }
ValueId lower_xor(const Context& c) { return negation(c.b, lower_binary(c, Op::kEqual)); }
ValueId lower_where(const Context& c) { return c.b.elementwise(Op::kWhere, c.all_inputs()); }
ValueId lower_is_nan(const Context& c) {
  return negation(c.b, c.b.add(Op::kEqual, {c.input(0), c.input(0)}));
}

ValueId lower_is_inf(const Context& c) {
  const auto equals = [&](std::string_view wanted, double infinity) {
    return c.b.with_scalar(Op::kEqual, c.input(0), c.flag(wanted, true) ? infinity : NAN);
  };
  return c.b.add(Op::kMax,
                 {equals("detect_negative", -HUGE_VAL), equals("detect_positive", HUGE_VAL)});
}

}  // namespace

Lowerings elementwise_lowerings() {
  Lowerings table = {
      {"Abs", lower_abs},
      {"And", Lower(lower_binary, Op::kMin), 2},
      {"BitCast", Lower(lower_cast, Op::kBitCast), 1, "to"},
      {"BitShift", lower_bit_shift, 2, "direction"},
      {"BitwiseNot", Lower(lower_with_scalar, Op::kBitwiseXor, -1)},
      // round_mode and saturate apply to floats under 16 bits, which are refused.
      {"Cast", Lower(lower_cast, Op::kCast), 1, "round_mode saturate to"},
      {"CastLike", lower_cast_like, 2, "round_mode saturate"},
      {"Celu", lower_celu, 1, "alpha"},
      {"Clip", lower_clip, 1, "max min"},
      {"Clip", lower_clip, 3, "", 11},
      // Only training, which is refused, reads the attributes.
      {"Dropout", lower_dropout, 3, "ratio seed"},
      {"Elu", Lower(lower_activation, {Op::kElu, 1, 1}), 1, "alpha"},
      {"Gelu", lower_gelu, 1, "approximate"},
      {"Greater", Lower(lower_swapped, Op::kLess), 2},
      {"GreaterOrEqual", Lower(lower_swapped, Op::kLessOrEqual), 2},
      {"HardSigmoid", Lower(lower_activation, {Op::kHardSigmoid, 0.2, 0.5}), 1, "alpha beta"},
      {"HardSwish", Lower(lower_activation, {Op::kHardSwish, 1.0 / 6, 0.5})},
      {"Identity", lower_identity},
      {"IsInf", lower_is_inf, 1, "detect_negative detect_positive"},
      {"IsNaN", lower_is_nan},
      {"LeakyRelu", Lower(lower_activation, {Op::kLeakyRelu, 0.01}), 1, "alpha"},
      {"Max", Lower(lower_variadic, Op::kMax), kAnyCount},
      {"Mean", lower_mean, kAnyCount},
      {"Min", Lower(lower_variadic, Op::kMin), kAnyCount},
      {"Mod", lower_mod, 2, "fmod"},
      {"Neg", Lower(lower_with_scalar, Op::kMul, -1)},
      {.op = "Not", .lower = Lower(lower_with_scalar, Op::kEqual, 0), .oldest = 1},
      {"Or", Lower(lower_binary, Op::kMax), 2},
      {"Pow", lower_pow, 2},
      {"Relu", lower_relu},
      {"Selu", lower_selu, 1, "alpha gamma"},
      {"Shrink", lower_shrink, 1, "bias lambd"},
      {"Sum", Lower(lower_variadic, Op::kAdd), kAnyCount},
      {"Swish", Lower(lower_activation, {Op::kSilu, 1}), 1, "alpha"},
      {"ThresholdedRelu", lower_thresholded_relu, 1, "alpha"},
      {"Where", lower_where, 3},
      {"Xor", lower_xor, 2},
      {"com.microsoft.BiasGelu", Lower(lower_biased_activation, Op::kGelu), 2},
      {"com.microsoft.FastGelu", Lower(lower_biased_activation, Op::kGeluTanh), 2},
      {"com.microsoft.Gelu", Lower(lower_activation, {Op::kGelu})},
      {"com.microsoft.QuickGelu", Lower(lower_activation, {Op::kSilu, 1.702F}), 1, "alpha"},
  };
  // Each of these operators is the primitive of its name.
  for (const OpKind kind :
       {Op::kAdd, Op::kBitwiseAnd, Op::kBitwiseOr, Op::kBitwiseXor, Op::kDiv, Op::kEqual, Op::kLess,
        Op::kLessOrEqual, Op::kMul, Op::kPRelu, Op::kSub}) {
    table.push_back({name_of(kind), Lower(lower_binary, kind), 2});
  }
  for (const OpKind kind : {Op::kAcos,     Op::kAcosh,    Op::kAsin, Op::kAsinh, Op::kAtan,
                            Op::kAtanh,    Op::kCeil,     Op::kCos,  Op::kCosh,  Op::kErf,
                            Op::kExp,      Op::kFloor,    Op::kLog,  Op::kMish,  Op::kReciprocal,
                            Op::kRound,    Op::kSigmoid,  Op::kSign, Op::kSin,   Op::kSinh,
                            Op::kSoftplus, Op::kSoftsign, Op::kSqrt, Op::kTan,   Op::kTanh}) {
    table.push_back({name_of(kind), Lower(lower_activation, {kind})});
  }
  return table;
}

}  // namespace edgewise::onnx
