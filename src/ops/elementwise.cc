// Primitives whose operands all have one shape. Broadcasting is a view, not their business.
#include <cmath>
#include <cstring>

#include "ops/activation.h"
#include "ops/op.h"

namespace edgewise {
namespace {

using Real = double;
// Wide enough for every signed and unsigned element, and for their sums and differences.
__extension__ using Int = __int128;
__extension__ using Unsigned = unsigned __int128;

Int get_wide(const TensorRef& tensor, int64_t i) {
  const int64_t value = tensor.get_int(i);
  return tensor.dtype == DType::kUint64 ? Int{static_cast<uint64_t>(value)} : Int{value};
}

Int multiply(Int a, Int b) { return static_cast<int64_t>(static_cast<Unsigned>(a) * b); }

Int power(Int base, Int exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? power(base, -exponent) : 0;
  Int result = 1;
  for (; exponent > 0; exponent /= 2, base = multiply(base, base)) {
    if (exponent % 2 == 1) result = multiply(result, base);
  }
  return result;
}

Int nonzero(Int divisor) {
  require(divisor != 0, "integer division by zero");
  return divisor;
}

/// Turns a remainder with the dividend's sign into one with the divisor's.
template <typename T>
T floored(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

Op activation(std::string_view name) {
  return {name, AxisRule::kElementwise,
          [](const Signature& s) {
            s.expect_inputs(1);
            return std::vector{s.inputs[0]};
          },
          [name](const Evaluation& e) {
            const ActivationFunction function(Activation::of(name, e.attributes));
            for (int64_t i = 0, n = e.outputs[0].count(); i < n; ++i) {
              e.outputs[0].set(i, function(e.inputs[0].get(i)));
            }
          }};
}

enum class Result : uint8_t { kLikeInputs, kBool };

Op binary(std::string_view name, Real (*real)(Real, Real), Int (*integer)(Int, Int),
          Result result = Result::kLikeInputs) {
  return {name, AxisRule::kElementwise,
          [result](const Signature& s) {
            s.expect_inputs(2);
            s.expect_type(1, s.inputs[0]);
            const DType dtype = result == Result::kBool ? DType::kBool : s.inputs[0].dtype;
            return std::vector{TensorType{dtype, s.inputs[0].shape}};
          },
          [real, integer](const Evaluation& e) {
            const TensorRef &a = e.inputs[0], &b = e.inputs[1], &y = e.outputs[0];
            const ActivationFunction activate(Activation::fused_in(e.attributes));
            const bool floats = is_float(a.dtype);
            for (int64_t i = 0, n = y.count(); i < n; ++i) {
              if (floats) {
                y.set(i, activate(real(a.get(i), b.get(i))));
              } else {
                y.set_int(i, static_cast<int64_t>(integer(get_wide(a, i), get_wide(b, i))));
              }
            }
          }};
}

/// For a generic lambda that serves floats and integers alike.
template <typename Function>
Op binary(std::string_view name, Function function, Result result = Result::kLikeInputs) {
  return binary(name, static_cast<Real (*)(Real, Real)>(function),
                static_cast<Int (*)(Int, Int)>(function), result);
}

/// A primitive on the bits of integers.
Op bitwise(std::string_view name, Int (*integer)(Int, Int)) {
  Op op = binary(name, nullptr, integer);
  op.infer = [infer = op.infer](const Signature& s) {
    std::vector<TensorType> types = infer(s);
    require(!is_float(types[0].dtype), "the inputs must be integers");
    return types;
  };
  return op;
}

bool is_shift(Int bits) { return bits >= 0 && bits < 64; }
Int shift_left(Int a, Int bits) { return is_shift(bits) ? multiply(a, Int{1} << bits) : 0; }
Int shift_right(Int a, Int bits) { return a >> (is_shift(bits) ? bits : 64); }

std::vector<TensorType> infer_cast(const Signature& s) {
  s.expect_inputs(1);
  return {{checked_dtype(s.attributes.integer("to")), s.inputs[0].shape}};
}

void evaluate_cast(const Evaluation& e) {
  const TensorRef &x = e.inputs[0], &y = e.outputs[0];
  const bool integers = !is_float(x.dtype) && !is_float(y.dtype);
  for (int64_t i = 0, n = y.count(); i < n; ++i) {
    integers ? y.set_int(i, x.get_int(i)) : y.set(i, x.get(i));
  }
}

std::vector<TensorType> infer_bit_cast(const Signature& s) {
  std::vector<TensorType> types = infer_cast(s);
  const DType from = s.inputs[0].dtype, to = types[0].dtype;
  require(size_of(from) == size_of(to), "{} and {} differ in size", name_of(from), name_of(to));
  return types;
}

void evaluate_bit_cast(const Evaluation& e) {
  const TensorRef &x = e.inputs[0], &y = e.outputs[0];
  if (y.dtype == DType::kBool) return evaluate_cast(e);
  if (y.count() > 0) std::memmove(y.data, x.data, y.bytes());
}

std::vector<TensorType> infer_where(const Signature& s) {
  s.expect_inputs(3);
  s.expect_type(0, {DType::kBool, s.inputs[1].shape});
  s.expect_type(2, s.inputs[1]);
  return {s.inputs[1]};
}

void evaluate_where(const Evaluation& e) {
  const size_t size = size_of(e.outputs[0].dtype);
  for (int64_t i = 0, n = e.outputs[0].count(); i < n; ++i) {
    const TensorRef& chosen = e.inputs[e.inputs[0].get_int(i) != 0 ? 1 : 2];
    std::memcpy(e.outputs[0].address(i), chosen.address(i), size);
  }
}

// A NaN on either side gives NaN.
template <typename T>
T maximum(T a, T b) {
  return a > b || std::isnan(static_cast<Real>(a)) ? a : b;
}
template <typename T>
T minimum(T a, T b) {
  return a < b || std::isnan(static_cast<Real>(a)) ? a : b;
}

std::vector<Op> make_table() {
  constexpr Result kBool = Result::kBool;
  // clang-format off
  std::vector<Op> table = {
      binary("Add",   [](auto a, auto b) { return a + b; }),
      binary("Sub",   [](auto a, auto b) { return a - b; }),
      binary("Mul",   [](Real a, Real b) { return a * b; }, multiply),
      binary("Div",   [](Real a, Real b) { return a / b; },
                      [](Int a, Int b) { return a / nonzero(b); }),
      binary("Rem",   [](Real a, Real b) { return std::fmod(a, b); },
                      [](Int a, Int b) { return a % nonzero(b); }),
      binary("Mod",   [](Real a, Real b) { return floored(std::fmod(a, b), b); },
                      [](Int a, Int b) { return floored(a % nonzero(b), b); }),
      binary("Pow",   [](Real a, Real b) { return std::pow(a, b); }, power),
      binary("Max",   maximum<Real>, maximum<Int>),
      binary("Min",   minimum<Real>, minimum<Int>),
      binary("PRelu", [](auto a, auto b) { return a < 0 ? a * b : a; }),
      binary("Equal",       [](auto a, auto b) -> decltype(a) { return a == b; }, kBool),
      binary("Less",        [](auto a, auto b) -> decltype(a) { return a < b; }, kBool),
      binary("LessOrEqual", [](auto a, auto b) -> decltype(a) { return a <= b; }, kBool),
      bitwise("BitwiseAnd", [](Int a, Int b) { return a & b; }),
      bitwise("BitwiseOr",  [](Int a, Int b) { return a | b; }),
      bitwise("BitwiseXor", [](Int a, Int b) { return a ^ b; }),
      bitwise("ShiftLeft",  shift_left),
      bitwise("ShiftRight", shift_right),
      {"BitCast", AxisRule::kElementwise, infer_bit_cast, evaluate_bit_cast},
      {"Cast",  AxisRule::kElementwise, infer_cast,  evaluate_cast},
      {"Where", AxisRule::kElementwise, infer_where, evaluate_where},
  };
  // clang-format on
  for (const std::string_view name : activation_names()) table.push_back(activation(name));
  return table;
}

}  // namespace

std::span<const Op> elementwise_ops() {
  static const std::vector<Op> table = make_table();
  return table;
}

}  // namespace edgewise
