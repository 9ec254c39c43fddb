#include "base/symbols.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace edgewise {

Polynomial polynomial_of(Size size) {
  return size.formula() != nullptr ? size.formula()->polynomial : Polynomial(size.typical());
}

int64_t Variable::value(int64_t of_left, int64_t of_right) const {
  if (kind == Kind::kQuotient) return of_right == 0 ? 0 : floor_div(of_left, of_right);
  return kind == Kind::kMinimum ? std::min(of_left, of_right) : std::max(of_left, of_right);
}

Size Symbols::add_variable(Variable variable, int64_t typical) {
  variables_.push_back(std::move(variable));
  typical_.push_back(typical);
  return size_of(Polynomial::of(static_cast<Polynomial::Variable>(typical_.size() - 1)));
}

Size Symbols::add_symbol(int64_t typical, Bounds bounds) {
  return add_variable({.stated = bounds,
                       .least = static_cast<double>(bounds.least),
                       .most = static_cast<double>(bounds.most)},
                      typical);
}

Size Symbols::derived(Variable::Kind kind, Size left, Size right) {
  for (Polynomial::Variable i = 0; i < std::ssize(variables_); ++i) {
    const Variable& known = variables_[i];
    if (known.kind == kind && known.left == left && known.right == right) {
      return size_of(Polynomial::of(i)).simplified();
    }
  }
  const auto range = [&](Size size) {
    return std::pair(lowest(polynomial_of(size)), -lowest(polynomial_of(-size)));
  };
  const auto [a_least, a_most] = range(left);
  const auto [b_least, b_most] = range(right);
  Variable variable{kind, left, right};
  if (kind == Variable::Kind::kQuotient) {  // Its divisor is positive.
    variable.least = std::floor(a_least / std::max(a_least < 0 ? b_least : b_most, 1.0));
    variable.most = std::floor(a_most / std::max(a_most < 0 ? b_most : b_least, 1.0));
  } else if (kind == Variable::Kind::kMinimum) {
    variable.least = std::min(a_least, b_least);
    variable.most = std::min(a_most, b_most);
  } else {
    variable.least = std::max(a_least, b_least);
    variable.most = std::max(a_most, b_most);
  }
  return add_variable(variable, variable.value(left.typical(), right.typical()));
}

void Symbols::restore(const Variable& variable, int64_t typical_symbol) {
  const bool is_symbol = variable.kind == Variable::Kind::kSymbol;
  add_variable(variable, is_symbol
                             ? typical_symbol
                             : variable.value(variable.left.typical(), variable.right.typical()));
  variables_.back().least = -HUGE_VAL;
  variables_.back().most = HUGE_VAL;
}

Size Symbols::size_of(const Polynomial& polynomial) {
  if (polynomial.is_constant()) return polynomial.constant();
  const int64_t typical = polynomial.at(typical_);
  const Formula*& formula = by_polynomial_[polynomial];
  if (formula == nullptr) {
    formula = &formulas_.emplace_back(Formula{polynomial, typical, *this, formulas_.size()});
  }
  return Size(*formula);
}

Size Symbols::cached(char name, Size a, Size b, const std::function<Size()>& compute) {
  const std::tuple key(name, Key(a.formula(), a.typical()), Key(b.formula(), b.typical()));
  if (const auto known = results_.find(key); known != results_.end()) {
    return known->second.simplified();
  }
  return results_[key] = compute();
}

Polynomial Symbols::with_replacements(const Polynomial& polynomial) const {
  return polynomial.substituted([&](Polynomial::Variable i) {
    const std::optional<Polynomial>& replacement = variables_[i].replacement;
    return replacement ? with_replacements(*replacement) : Polynomial::of(i);
  });
}

Size Symbols::simplified(const Formula& formula) {
  if (formula.replacements != replacements_) {
    formula.simplified = size_of(with_replacements(formula.polynomial));
    formula.replacements = replacements_;
  }
  return formula.simplified;
}

void Symbols::assume(Size size, Guard::Kind kind) {
  size = size.simplified();
  if (size.formula() == nullptr || is_assumed_zero(size)) return;
  require<SystemError>(!is_sealed_, "internal error: a finished program needs a new guard");
  guards_.push_back({size, kind, origin_});
  const Polynomial& polynomial = size.formula()->polynomial;
  if (kind == Guard::Kind::kAtLeastZero) return narrow(polynomial);
  if (!solve(polynomial)) zeros_.push_back(polynomial);
}

bool Symbols::is_assumed_zero(Size size) const {
  return std::ranges::any_of(zeros_, [&](const Polynomial& zero) {
    return polynomial_of(size).divided_by(zero).second == 0;
  });
}

/// Replaces the latest variable that the equation gives as a polynomial in the others.
bool Symbols::solve(const Polynomial& zero) {
  for (const Polynomial::Variable i : zero.variables()) {
    const auto [factor, rest] = zero.divided_by(Polynomial::of(i));
    if (!factor.is_constant()) continue;
    const auto [solution, remainder] = rest.divided_by(factor * -1);
    if (remainder != 0) continue;
    const Variable before = variables_[i];
    variables_[i].replacement = solution;
    ++replacements_;
    for (Polynomial& fact : zeros_) fact = with_replacements(fact);
    for (Polynomial& fact : not_negatives_) fact = with_replacements(fact);
    constexpr auto kFarthest = static_cast<double>(Bounds::kFarthest);
    if (before.least > -kFarthest) narrow(solution - static_cast<int64_t>(before.least));
    if (before.most < kFarthest) narrow(static_cast<int64_t>(before.most) - solution);
    return true;
  }
  return false;
}

void Symbols::narrow(const Polynomial& at_least_zero) {
  if (at_least_zero.is_constant()) return;
  const auto& [factors, coefficient] = *at_least_zero.terms().begin();
  if (factors.size() > 1 || at_least_zero.variables().size() > 1) {
    return not_negatives_.push_back(at_least_zero);
  }
  Variable& variable = variables_[factors[0]];
  const auto bound =
      static_cast<double>(floor_div(at_least_zero.constant(), std::abs(coefficient)));
  if (coefficient > 0) {
    variable.least = std::max(variable.least, -bound);
  } else {
    variable.most = std::min(variable.most, bound);
  }
}

std::vector<int64_t> Symbols::typical_symbols() const {
  std::vector<int64_t> values;
  for (size_t i = 0; i < typical_.size(); ++i) {
    if (variables_[i].kind == Variable::Kind::kSymbol) values.push_back(typical_[i]);
  }
  return values;
}

std::vector<int64_t> Symbols::with_symbol(std::vector<int64_t> values, size_t index,
                                          int64_t value) {
  values[index] = value;
  for (size_t i = 0; i < values.size(); ++i) {
    if (i == index || !variables_[i].replacement) continue;
    const Size tied = size_of(with_replacements(*variables_[i].replacement));
    values[i] = SizeValues(*this, values)(tied);
  }
  return values;
}

std::string Symbols::describe(Size size) const {
  const auto name = [&](Polynomial::Variable i) {
    constexpr std::string_view kForms[] = {"s{2}", "(({0})/({1}))", "min({0}, {1})",
                                           "max({0}, {1})"};
    const Variable& variable = variables_[i];
    return fmt::format(fmt::runtime(kForms[static_cast<size_t>(variable.kind)]),
                       describe(variable.left), describe(variable.right), i);
  };
  std::vector<std::string> terms;
  const Polynomial polynomial = polynomial_of(size);
  for (const auto& [factors, coefficient] : polynomial.terms()) {
    std::vector<std::string> parts;
    if (coefficient != 1 || factors.empty()) parts.push_back(std::to_string(coefficient));
    std::ranges::transform(factors, std::back_inserter(parts), name);
    terms.push_back(fmt::to_string(fmt::join(parts, "*")));
  }
  return terms.empty() ? "0" : fmt::to_string(fmt::join(terms, " + "));
}

void SizeValues::assign(const Symbols& symbols, std::span<const int64_t> values) {
  symbols_ = &symbols;
  stray_.reset();
  formulas_.assign(symbols.formula_count(), std::nullopt);
  variables_.clear();
  for (size_t given = 0; const Variable& variable : symbols.variables()) {
    if (variable.kind != Variable::Kind::kSymbol) {
      variables_.push_back(variable.value((*this)(variable.left), (*this)(variable.right)));
      continue;
    }
    require(given < values.size(), "a size has no value");
    if (!stray_ && !variable.stated.contains(values[given])) stray_ = given;
    variables_.push_back(values[given++]);
  }
}

const Guard* SizeValues::broken_guard() const {
  if (symbols_ == nullptr) return nullptr;
  for (const Guard& guard : symbols_->guards()) {
    if (!guard.admits((*this)(guard.size))) return &guard;
  }
  return nullptr;
}

int64_t SizeValues::of(const Formula& formula) const {
  if (formula.index >= formulas_.size()) {
    // The planner goes on making sizes after it has chosen the values that it works with.
    formulas_.resize(symbols_->formula_count());
    while (variables_.size() < symbols_->variables().size()) {
      const Variable& variable = symbols_->variables()[variables_.size()];
      variables_.push_back(variable.value((*this)(variable.left), (*this)(variable.right)));
    }
  }
  std::optional<int64_t>& value = formulas_[formula.index];
  if (!value) value = formula.polynomial.at(variables_);
  return *value;
}

}  // namespace edgewise
