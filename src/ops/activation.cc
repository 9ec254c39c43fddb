#include "ops/activation.h"

#include <numbers>

namespace edgewise::ops {
namespace {

using Real = double;

/// Unlike std::clamp, allows low > high, where ONNX gives `high`. NaN stays NaN.
Real clip(Real x, Real low, Real high) {
  x = x < low ? low : x;
  return x > high ? high : x;
}

Real sigmoid(Real x) { return 1 / (1 + std::exp(-x)); }
Real softplus(Real x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
Real gelu(Real x) { return 0.5 * x * std::erfc(-x / std::numbers::sqrt2); }
Real gelu_tanh(Real x) {
  return x * sigmoid(2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x));
}

struct Function {
  OpKind kind;
  Real (*of)(Real x, Real alpha, Real beta);
};

// clang-format off
constexpr Function kFunctions[] = {
    {Op::kAbs,             [](Real x, Real, Real) { return std::abs(x); }},
    {Op::kAcos,            [](Real x, Real, Real) { return std::acos(x); }},
    {Op::kAcosh,           [](Real x, Real, Real) { return std::acosh(x); }},
    {Op::kAffine,          [](Real x, Real a, Real b) { return a * x + b; }},
    {Op::kAsin,            [](Real x, Real, Real) { return std::asin(x); }},
    {Op::kAsinh,           [](Real x, Real, Real) { return std::asinh(x); }},
    {Op::kAtan,            [](Real x, Real, Real) { return std::atan(x); }},
    {Op::kAtanh,           [](Real x, Real, Real) { return std::atanh(x); }},
    {Op::kCeil,            [](Real x, Real, Real) { return std::ceil(x); }},
    {Op::kClip,            clip},
    {Op::kCos,             [](Real x, Real, Real) { return std::cos(x); }},
    {Op::kCosh,            [](Real x, Real, Real) { return std::cosh(x); }},
    {Op::kElu,             [](Real x, Real a, Real b) { return b * (x < 0 ? a * std::expm1(x) : x); }},
    {Op::kErf,             [](Real x, Real, Real) { return std::erf(x); }},
    {Op::kExp,             [](Real x, Real, Real) { return std::exp(x); }},
    {Op::kFloor,           [](Real x, Real, Real) { return std::floor(x); }},
    {Op::kGelu,            [](Real x, Real, Real) { return gelu(x); }},
    {Op::kGeluTanh,        [](Real x, Real, Real) { return gelu_tanh(x); }},
    {Op::kHardSigmoid,     [](Real x, Real a, Real b) { return clip(a * x + b, 0, 1); }},
    {Op::kHardSwish,       [](Real x, Real a, Real b) { return x * clip(a * x + b, 0, 1); }},
    {Op::kLeakyRelu,       [](Real x, Real a, Real) { return x < 0 ? a * x : x; }},
    {Op::kLog,             [](Real x, Real, Real) { return std::log(x); }},
    {Op::kMish,            [](Real x, Real, Real) { return x * std::tanh(softplus(x)); }},
    {Op::kReciprocal,      [](Real x, Real, Real) { return 1 / x; }},
    {Op::kRound,           [](Real x, Real, Real) { return std::nearbyint(x); }},
    {Op::kScaledTanh,      [](Real x, Real a, Real b) { return a * std::tanh(b * x); }},
    {Op::kSigmoid,         [](Real x, Real, Real) { return sigmoid(x); }},
    {Op::kSign,            [](Real x, Real, Real) { return x > 0 ? 1 : x < 0 ? -1 : x; }},
    {Op::kSilu,            [](Real x, Real a, Real) { return x * sigmoid(a * x); }},
    {Op::kSin,             [](Real x, Real, Real) { return std::sin(x); }},
    {Op::kSinh,            [](Real x, Real, Real) { return std::sinh(x); }},
    {Op::kSoftplus,        [](Real x, Real, Real) { return softplus(x); }},
    {Op::kSoftsign,        [](Real x, Real, Real) { return x / (1 + std::abs(x)); }},
    {Op::kSqrt,            [](Real x, Real, Real) { return std::sqrt(x); }},
    {Op::kTan,             [](Real x, Real, Real) { return std::tan(x); }},
    {Op::kTanh,            [](Real x, Real, Real) { return std::tanh(x); }},
    {Op::kThresholdedRelu, [](Real x, Real a, Real) { return x > a ? x : 0; }},
};
// clang-format on
static_assert(covers<Activation>(kFunctions), "each Activation in ops/table.h needs a line here");

}  // namespace

double Activation::operator()(double x) const {
  return *this ? std::ranges::find(kFunctions, kind, &Function::kind)->of(x, alpha, beta) : x;
}

void Activation::fused_fields(Fields f, std::string_view name, const std::string& prefix) {
  std::string function(name_of(kind));
  f.optional(name, function);
  if (function.empty()) return;
  if (f.reads()) kind = kind_named(function);
  require(kHasStruct<Activation>[static_cast<size_t>(kind)], "unknown activation '{}'", function);
  f(prefix + "alpha", alpha), f(prefix + "beta", beta);
}

void Activation::evaluate(const Evaluation& e) const {
  const auto function = std::ranges::find(kFunctions, kind, &Function::kind)->of;
  for (int64_t i = 0, n = e.outputs[0].count(); i < n; ++i) {
    e.outputs[0].set(i, function(e.inputs[0].get(i), alpha, beta));
  }
}

}  // namespace edgewise::ops
