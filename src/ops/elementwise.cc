#include "ops/elementwise.h"

#include "ops/elements.h"

namespace edgewise::ops {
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

bool is_shift(Int bits) { return bits >= 0 && bits < 64; }
Int shift_left(Int a, Int bits) { return is_shift(bits) ? multiply(a, Int{1} << bits) : 0; }
Int shift_right(Int a, Int bits) { return a >> (is_shift(bits) ? bits : 64); }

struct Arithmetic {
  constexpr Arithmetic(OpKind op, Real (*on_floats)(Real, Real), Int (*on_integers)(Int, Int))
      : kind(op), real(on_floats), integer(on_integers) {}
  /// For a generic lambda that serves floats and integers alike.
  constexpr Arithmetic(OpKind op, auto function) : Arithmetic(op, function, function) {}

  OpKind kind;
  Real (*real)(Real, Real);  ///< Null if it works on the bits of integers.
  Int (*integer)(Int, Int);
};

// clang-format off
constexpr Arithmetic kArithmetic[] = {
    {Op::kAdd,   [](auto a, auto b) { return a + b; }},
    {Op::kSub,   [](auto a, auto b) { return a - b; }},
    {Op::kMul,   [](Real a, Real b) { return a * b; }, multiply},
    {Op::kDiv,   [](Real a, Real b) { return a / b; },
                 [](Int a, Int b) { return a / nonzero(b); }},
    {Op::kRem,   [](Real a, Real b) { return std::fmod(a, b); },
                 [](Int a, Int b) { return a % nonzero(b); }},
    {Op::kMod,   [](Real a, Real b) { return floored(std::fmod(a, b), b); },
                 [](Int a, Int b) { return floored(a % nonzero(b), b); }},
    {Op::kPow,   [](Real a, Real b) { return std::pow(a, b); }, power},
    {Op::kMax,   larger_of<Real>, larger_of<Int>},
    {Op::kMin,   smaller_of<Real>, smaller_of<Int>},
    {Op::kPRelu, [](auto a, auto b) { return a < 0 ? a * b : a; }},
    {Op::kEqual,       [](auto a, auto b) -> decltype(a) { return a == b; }},
    {Op::kLess,        [](auto a, auto b) -> decltype(a) { return a < b; }},
    {Op::kLessOrEqual, [](auto a, auto b) -> decltype(a) { return a <= b; }},
    {Op::kBitwiseAnd, nullptr, [](Int a, Int b) { return a & b; }},
    {Op::kBitwiseOr,  nullptr, [](Int a, Int b) { return a | b; }},
    {Op::kBitwiseXor, nullptr, [](Int a, Int b) { return a ^ b; }},
    {Op::kShiftLeft,  nullptr, shift_left},
    {Op::kShiftRight, nullptr, shift_right},
};
// clang-format on
static_assert(covers<Binary>(kArithmetic), "each Binary in ops/table.h needs a line here");

const Arithmetic& arithmetic_of(OpKind kind) {
  return *std::ranges::find(kArithmetic, kind, &Arithmetic::kind);
}

}  // namespace

TensorTypes Binary::infer(const Signature& s) const {
  s.expect_inputs(2);
  s.expect_type(1, s.inputs[0]);
  const TensorType& a = s.inputs[0];
  require(arithmetic_of(kind).real != nullptr || !is_float(a.dtype), "the inputs must be integers");
  return {{has_trait(kind, kCompares) ? DType::kBool : a.dtype, a.shape}};
}

void Binary::evaluate(const Evaluation& e) const {
  const TensorRef &a = e.inputs[0], &b = e.inputs[1], &y = e.outputs[0];
  const Arithmetic& arithmetic = arithmetic_of(kind);
  const bool floats = is_float(a.dtype);
  for (int64_t i = 0, n = y.count(); i < n; ++i) {
    if (floats) {
      y.set(i, activation(arithmetic.real(a.get(i), b.get(i))));
    } else {
      y.set_int(i, static_cast<int64_t>(arithmetic.integer(get_wide(a, i), get_wide(b, i))));
    }
  }
}

TensorTypes Cast::infer(const Signature& s) const {
  const DType from = s.only_input().dtype;
  require(kind == Op::kCast || size_of(from) == size_of(to), "{} and {} differ in size",
          name_of(from), name_of(to));
  return {{to, s.inputs[0].shape}};
}

void Cast::evaluate(const Evaluation& e) const {
  const TensorRef &x = e.inputs[0], &y = e.outputs[0];
  if (kind == Op::kBitCast && to != DType::kBool) {
    if (y.count() > 0) std::memmove(y.data, x.data, y.bytes());
    return;
  }
  const bool integers = !is_float(x.dtype) && !is_float(y.dtype);
  for (int64_t i = 0, n = y.count(); i < n; ++i) {
    integers ? y.set_int(i, x.get_int(i)) : y.set(i, x.get(i));
  }
}

TensorTypes Where::infer(const Signature& s) const {
  s.expect_inputs(3);
  s.expect_type(0, {DType::kBool, s.inputs[1].shape});
  s.expect_type(2, s.inputs[1]);
  return {s.inputs[1]};
}

void Where::evaluate(const Evaluation& e) const {
  for (int64_t i = 0, n = e.outputs[0].count(); i < n; ++i) {
    const TensorRef& chosen = e.inputs[e.inputs[0].get_int(i) != 0 ? 1 : 2];
    copy_elements(e.outputs[0], i, chosen, i, 1);
  }
}

}  // namespace edgewise::ops
