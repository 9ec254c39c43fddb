// Shows that a size is never negative. A proof that is not found costs a guard or a copy, so these
// are the few ways that the sizes of slices and windows need.
#include <algorithm>
#include <cmath>

#include "base/symbols.h"

namespace edgewise {

double Symbols::lowest(const Polynomial& polynomial) const {
  // Measured from their lower bounds, variables are not negative, and terms cancel as they do in
  // (height - 2) * (width - 2).
  const auto origin = [&](Polynomial::Variable i) {
    constexpr double kFarthestOrigin = 1 << 12;
    const double least = variables_[i].least;
    return std::abs(least) <= kFarthestOrigin ? least : 0;
  };
  const Polynomial shifted = polynomial.substituted(
      [&](Polynomial::Variable i) { return Polynomial::of(i) + static_cast<int64_t>(origin(i)); });
  double sum = 0;
  for (const auto& [factors, coefficient] : shifted.terms()) {
    auto least = static_cast<double>(coefficient), most = least;
    for (const Polynomial::Variable i : factors) {
      const double low = variables_[i].least - origin(i), high = variables_[i].most - origin(i);
      if (std::isinf(low) || std::isinf(high)) return -HUGE_VAL;
      std::tie(least, most) = std::minmax({least * low, least * high, most * low, most * high});
    }
    // Beyond this, the sum would round.
    if (least < -0x1p52) return -HUGE_VAL;
    sum += std::min(least, 0x1p52);
  }
  return sum;
}

bool Symbols::prove(const Polynomial& at_least_zero, std::span<const Polynomial> facts,
                    int depth) const {
  const Polynomial& p = at_least_zero;
  if (p.at(typical_) < 0) return false;
  const auto follows_from = [&](const Polynomial& fact) { return lowest(p - fact) >= 0; };
  if (lowest(p) >= 0 || std::ranges::any_of(facts, follows_from)) return true;
  if (depth == 0) return false;

  // Puts in the place of the latest derived variable the bound that can only make p smaller.
  for (const Polynomial::Variable i : p.variables()) {
    const Variable& variable = variables_[i];
    if (variable.kind == Variable::Kind::kSymbol) continue;
    const auto [factor, rest] = p.divided_by(Polynomial::of(i));
    const bool grows = lowest(factor) >= 0;
    if (std::ranges::count(factor.variables(), i) > 0 || (!grows && lowest(factor * -1) < 0)) break;
    const Polynomial a = with_replacements(polynomial_of(variable.left));
    const Polynomial b = with_replacements(polynomial_of(variable.right));
    const auto holds = [&](const Polynomial& smaller) { return prove(smaller, facts, depth - 1); };
    if (variable.kind == Variable::Kind::kQuotient) {
      return b.is_constant() && holds(factor * (grows ? a - b + 1 : a) + rest * b);
    }
    const Polynomial with_a = factor * a + rest, with_b = factor * b + rest;
    const bool needs_both = grows == (variable.kind == Variable::Kind::kMinimum);
    return needs_both ? holds(with_a) && holds(with_b) : holds(with_a) || holds(with_b);
  }
  return false;
}

bool Symbols::is_never_negative(Size size, std::span<const Size> given) {
  constexpr int kDeepest = 5;
  size = size.simplified();
  if (size.typical() < 0) return false;
  const auto search = [&] {
    std::vector<Polynomial> facts = not_negatives_;
    for (const Size fact : given) {
      if (fact.is_open()) facts.push_back(polynomial_of(fact.simplified()));
    }
    return prove(polynomial_of(size), facts, kDeepest);
  };
  if (!given.empty()) return is_never_negative(size) || search();
  // A new guard may complete a proof.
  return cached('?', size, std::ssize(guards_), [&] { return Size(search() ? 1 : 0); }) == 1;
}

bool is_never_negative(Size size, std::span<const Size> given) {
  const Formula* formula = size.formula();
  return formula == nullptr ? size.typical() >= 0 : formula->symbols.is_never_negative(size, given);
}

}  // namespace edgewise
