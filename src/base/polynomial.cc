#include "base/polynomial.h"

#include <algorithm>

#include "base/error.h"

namespace edgewise {
namespace {

/// a * b + c.
int64_t multiply_add(int64_t a, int64_t b, int64_t c) {
  const bool overflows = __builtin_mul_overflow(a, b, &a) || __builtin_add_overflow(a, c, &a);
  require<UnsupportedError>(!overflows && a != INT64_MIN, "a size is too large");
  return a;
}

}  // namespace

Polynomial Polynomial::of(Variable variable) {
  Polynomial result;
  result.add_term({variable}, 1);
  return result;
}

void Polynomial::add_term(const Factors& factors, int64_t coefficient) {
  int64_t& sum = terms_[factors];
  sum = multiply_add(coefficient, 1, sum);
  if (sum == 0) terms_.erase(factors);
}

int64_t Polynomial::constant() const {
  return !terms_.empty() && terms_.rbegin()->first.empty() ? terms_.rbegin()->second : 0;
}

Polynomial::Factors Polynomial::variables() const {
  Factors all;
  for (const auto& [factors, coefficient] : terms_) {
    all.insert(all.end(), factors.begin(), factors.end());
  }
  std::ranges::sort(all, std::greater<>());
  all.erase(std::unique(all.begin(), all.end()), all.end());
  return all;
}

Polynomial operator+(Polynomial a, const Polynomial& b) {
  for (const auto& [factors, coefficient] : b.terms_) a.add_term(factors, coefficient);
  return a;
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  constexpr size_t kMostTerms = 4096, kHighestDegree = 32;
  require<UnsupportedError>(a.terms_.size() * b.terms_.size() <= kMostTerms,
                            "the formula of a size is too long");
  Polynomial product;
  for (const auto& [left, x] : a.terms_) {
    for (const auto& [right, y] : b.terms_) {
      Polynomial::Factors factors(left.size() + right.size());
      require<UnsupportedError>(factors.size() <= kHighestDegree, "a size is too large");
      std::ranges::merge(left, right, factors.begin(), std::greater<>());
      product.add_term(factors, multiply_add(x, y, 0));
    }
  }
  return product;
}

std::pair<Polynomial, Polynomial> Polynomial::divided_by(const Polynomial& divisor) const {
  Polynomial quotient, remainder, rest = *this;
  if (divisor.terms_.empty()) return {quotient, rest};
  const auto& [lead, lead_coefficient] = *divisor.terms_.begin();
  while (!rest.terms_.empty()) {
    const auto [factors, coefficient] = *rest.terms_.begin();
    if (std::ranges::includes(factors, lead, std::greater<>())) {
      Factors others;
      std::ranges::set_difference(factors, lead, std::back_inserter(others), std::greater<>());
      Polynomial part;
      part.add_term(others, floor_div(coefficient, lead_coefficient));
      quotient = quotient + part;
      rest = rest - part * divisor;
    }
    if (auto left = rest.terms_.extract(factors)) remainder.terms_.insert(std::move(left));
  }
  return {quotient, remainder};
}

Polynomial Polynomial::substituted(const std::function<Polynomial(Variable)>& replacement) const {
  Polynomial sum;
  for (const auto& [factors, coefficient] : terms_) {
    Polynomial term = coefficient;
    for (const Variable factor : factors) term = term * replacement(factor);
    sum = sum + term;
  }
  return sum;
}

int64_t Polynomial::at(std::span<const int64_t> values) const {
  int64_t sum = 0;
  for (const auto& [factors, coefficient] : terms_) {
    int64_t product = 1;
    for (const Variable factor : factors) product = multiply_add(product, values[factor], 0);
    sum = multiply_add(product, coefficient, sum);
  }
  return sum;
}

}  // namespace edgewise
