#include "ops/activation.h"

#include <cmath>
#include <numbers>

namespace edgewise {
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

struct Entry {
  std::string_view name;
  Real (*function)(Real x, Real alpha, Real beta);
};

// clang-format off
constexpr Entry kActivations[] = {
    {"Abs",         [](Real x, Real, Real) { return std::abs(x); }},
    {"Acos",        [](Real x, Real, Real) { return std::acos(x); }},
    {"Acosh",       [](Real x, Real, Real) { return std::acosh(x); }},
    {"Asin",        [](Real x, Real, Real) { return std::asin(x); }},
    {"Asinh",       [](Real x, Real, Real) { return std::asinh(x); }},
    {"Atan",        [](Real x, Real, Real) { return std::atan(x); }},
    {"Atanh",       [](Real x, Real, Real) { return std::atanh(x); }},
    {"Ceil",        [](Real x, Real, Real) { return std::ceil(x); }},
    {"Clip",        clip},
    {"Cos",         [](Real x, Real, Real) { return std::cos(x); }},
    {"Cosh",        [](Real x, Real, Real) { return std::cosh(x); }},
    {"Elu",         [](Real x, Real a, Real b) { return b * (x < 0 ? a * std::expm1(x) : x); }},
    {"Erf",         [](Real x, Real, Real) { return std::erf(x); }},
    {"Exp",         [](Real x, Real, Real) { return std::exp(x); }},
    {"Floor",       [](Real x, Real, Real) { return std::floor(x); }},
    {"Gelu",        [](Real x, Real, Real) { return gelu(x); }},
    {"GeluTanh",    [](Real x, Real, Real) { return gelu_tanh(x); }},
    {"HardSigmoid", [](Real x, Real a, Real b) { return clip(a * x + b, 0, 1); }},
    {"HardSwish",   [](Real x, Real a, Real b) { return x * clip(a * x + b, 0, 1); }},
    {"LeakyRelu",   [](Real x, Real a, Real) { return x < 0 ? a * x : x; }},
    {"Log",         [](Real x, Real, Real) { return std::log(x); }},
    {"Mish",        [](Real x, Real, Real) { return x * std::tanh(softplus(x)); }},
    {"Reciprocal",  [](Real x, Real, Real) { return 1 / x; }},
    {"Round",       [](Real x, Real, Real) { return std::nearbyint(x); }},
    {"Sigmoid",     [](Real x, Real, Real) { return sigmoid(x); }},
    {"Sign",        [](Real x, Real, Real) { return x > 0 ? 1 : x < 0 ? -1 : x; }},
    {"Silu",        [](Real x, Real a, Real) { return x * sigmoid(a * x); }},
    {"Sin",         [](Real x, Real, Real) { return std::sin(x); }},
    {"Sinh",        [](Real x, Real, Real) { return std::sinh(x); }},
    {"Softplus",    [](Real x, Real, Real) { return softplus(x); }},
    {"Softsign",    [](Real x, Real, Real) { return x / (1 + std::abs(x)); }},
    {"Sqrt",        [](Real x, Real, Real) { return std::sqrt(x); }},
    {"Tan",         [](Real x, Real, Real) { return std::tan(x); }},
    {"Tanh",        [](Real x, Real, Real) { return std::tanh(x); }},
};
// clang-format on

const Entry* find_entry(std::string_view name) {
  const Entry* entry = std::ranges::find(kActivations, name, &Entry::name);
  return entry == std::end(kActivations) ? nullptr : entry;
}

}  // namespace

Activation Activation::of(std::string_view op, const Attributes& attributes) {
  return {op, attributes.real("alpha", 0), attributes.real("beta", 0)};
}

Activation Activation::fused_in(const Attributes& attributes) {
  return of(attributes.text("activation", ""), attributes);
}

void Activation::fuse_into(Attributes& attributes) const {
  if (op.empty()) return;
  attributes.set("activation", std::string(op));
  attributes.set("alpha", alpha);
  attributes.set("beta", beta);
}

bool is_activation(std::string_view op) { return find_entry(op) != nullptr; }

ActivationFunction::ActivationFunction(const Activation& activation)
    : function_([](Real x, Real, Real) { return x; }),
      alpha_(activation.alpha),
      beta_(activation.beta) {
  if (!activation) return;
  const Entry* entry = find_entry(activation.op);
  require(entry != nullptr, "unknown activation '{}'", activation.op);
  function_ = entry->function;
}

std::vector<std::string_view> activation_names() {
  std::vector<std::string_view> names;
  for (const Entry& entry : kActivations) names.push_back(entry.name);
  return names;
}

}  // namespace edgewise
