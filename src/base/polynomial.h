#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <utility>
#include <vector>

namespace edgewise {

/// A sum of products of variables, with whole coefficients. Equal polynomials have equal terms.
/// Arithmetic throws an UnsupportedError if a coefficient overflows.
class Polynomial {
 public:
  using Variable = int32_t;
  /// The factors of a term, from the highest variable down. A power repeats its variable.
  using Factors = std::vector<Variable>;

  struct HigherDegree {
    bool operator()(const Factors& a, const Factors& b) const {
      return a.size() != b.size() ? a.size() > b.size() : a > b;
    }
  };
  /// No coefficient is zero, and the leading term comes first.
  using Terms = std::map<Factors, int64_t, HigherDegree>;

  Polynomial(int64_t constant = 0) { add_term({}, constant); }
  static Polynomial of(Variable variable);

  const Terms& terms() const { return terms_; }
  void add_term(const Factors& factors, int64_t coefficient);
  bool is_constant() const { return terms_.empty() || terms_.begin()->first.empty(); }
  /// The term without variables.
  int64_t constant() const;
  /// From the highest down.
  Factors variables() const;

  friend Polynomial operator+(Polynomial a, const Polynomial& b);
  friend Polynomial operator-(const Polynomial& a, const Polynomial& b) { return a + b * -1; }
  friend Polynomial operator*(const Polynomial& a, const Polynomial& b);
  friend bool operator==(const Polynomial& a, const Polynomial& b) { return a.terms_ == b.terms_; }
  friend bool operator<(const Polynomial& a, const Polynomial& b) { return a.terms_ < b.terms_; }

  /// The quotient and the remainder. The remainder keeps the terms that the leading term of
  /// `divisor` does not divide, and of the others what is left of their coefficients.
  std::pair<Polynomial, Polynomial> divided_by(const Polynomial& divisor) const;
  Polynomial substituted(const std::function<Polynomial(Variable)>& replacement) const;
  /// Throws an UnsupportedError if it overflows.
  int64_t at(std::span<const int64_t> values) const;

 private:
  Terms terms_;
};

/// Rounds towards minus infinity.
inline int64_t floor_div(int64_t a, int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

}  // namespace edgewise
