#include <numeric>

#include "base/error.h"
#include "base/symbols.h"

namespace edgewise {
namespace {

/// Requires that one of them has a formula.
Symbols& symbols_of(Size a, Size b) {
  const Formula *first = a.formula(), *second = b.formula();
  require<SystemError>(first == nullptr || second == nullptr || &first->symbols == &second->symbols,
                       "internal error: two sizes are of different programs");
  return (first != nullptr ? first : second)->symbols;
}

template <typename Operation>
Size combine(char name, Size a, Size b, const Operation& operation) {
  Symbols& symbols = symbols_of(a, b);
  return symbols.cached(name, a, b, [&] {
    return symbols.size_of(operation(polynomial_of(a.simplified()), polynomial_of(b.simplified())));
  });
}

/// floor(dividend / divisor), in the one form that equal quotients share.
Size floor_quotient(Symbols& symbols, const Polynomial& dividend, int64_t divisor) {
  auto [whole, rest] = dividend.divided_by(divisor);
  if (rest.is_constant()) return symbols.size_of(whole);
  int64_t common = divisor;
  for (const auto& [factors, coefficient] : rest.terms()) {
    if (!factors.empty()) common = std::gcd(common, coefficient);
  }
  rest = rest.divided_by(common).first;
  divisor /= common;
  const Polynomial::Variable latest = rest.variables()[0];
  const Variable& inner = symbols.variables()[latest];
  // After a replacement, a quotient's dividend may hold that very quotient.
  if (inner.kind == Variable::Kind::kQuotient && inner.right.formula() == nullptr &&
      inner.left.simplified().formula() == inner.left.formula() &&
      rest == Polynomial::of(latest) + rest.constant()) {
    const Polynomial nested = polynomial_of(inner.left + rest.constant() * inner.right);
    const Polynomial product = Polynomial(divisor) * inner.right.typical();
    return symbols.size_of(whole) + floor_quotient(symbols, nested, product.constant());
  }
  return symbols.size_of(whole) +
         symbols.derived(Variable::Kind::kQuotient, symbols.size_of(rest), divisor);
}

/// Compares with a number by the bounds alone, since a difference from it might overflow.
bool is_far(Size size) {
  return size.formula() == nullptr &&
         (size.typical() > INT64_MAX / 4 || size.typical() < INT64_MIN / 4);
}

/// The greater of two sizes and then the lesser, if that is the same at all sizes.
std::optional<std::pair<Size, Size>> in_order(Size a, Size b) {
  if (a.typical() < b.typical()) std::swap(a, b);
  if (is_far(a) || is_far(b) || is_never_negative(a - b)) return {{a, b}};
  if (is_never_negative(b - a)) return {{b, a}};
  return std::nullopt;
}

Size extreme(Variable::Kind kind, Size a, Size b) {
  Symbols& symbols = symbols_of(a, b);
  if (const auto ordered = in_order(a, b)) {
    return kind == Variable::Kind::kMaximum ? ordered->first : ordered->second;
  }
  a = a.simplified(), b = b.simplified();
  if (polynomial_of(b) < polynomial_of(a)) std::swap(a, b);
  return symbols.derived(kind, a, b);
}

}  // namespace

Size::Size(const Formula& formula) : typical_(formula.typical), formula_(&formula) {}

Size Size::simplified() const {
  return formula_ == nullptr ? *this : formula_->symbols.simplified(*formula_);
}

void Size::fix() const { formula_->symbols.assume(*this - typical_, Guard::Kind::kFixed); }

Division long_division(Size dividend, Size divisor) {
  if (are_numbers(dividend, divisor)) return {dividend / divisor, dividend % divisor};
  const Size quotient = combine('\\', dividend, divisor,
                                [](const auto& a, const auto& b) { return a.divided_by(b).first; });
  const Size remainder = dividend - quotient * divisor;
  if (eventual_value(remainder) < 0) return {quotient - 1, remainder + divisor};
  return {quotient, remainder};
}

double eventual_value(Size size) {
  constexpr double kLarge = 0x1p24;
  size = size.simplified();
  if (size.formula() == nullptr) return static_cast<double>(size.typical());
  double sum = 0;
  for (const auto& [factors, coefficient] : size.formula()->polynomial.terms()) {
    auto term = static_cast<double>(coefficient);
    for (size_t i = 0; i < factors.size(); ++i) term *= kLarge;
    sum += term;
  }
  return sum;
}

namespace open_sizes {

Size add(Size a, Size b) { return combine('+', a, b, std::plus<>()); }
Size subtract(Size a, Size b) { return combine('-', a, b, std::minus<>()); }
Size multiply(Size a, Size b) { return combine('*', a, b, std::multiplies<>()); }

Size divide(Size a, Size b) {
  if (const std::optional<Size> exact = exact_quotient(a, b)) return *exact;
  // Like C++, it rounds towards zero.
  if (a < 0) return -(-a / b);
  if (b < 0) return -(a / -b);
  require(b > 0, "a size is divided by zero");
  Symbols& symbols = symbols_of(a, b);
  a = a.simplified(), b = b.simplified();
  return b.formula() == nullptr ? floor_quotient(symbols, polynomial_of(a), b.typical())
                                : symbols.derived(Variable::Kind::kQuotient, a, b);
}

Size least(Size a, Size b) { return extreme(Variable::Kind::kMinimum, a, b); }
Size greatest(Size a, Size b) { return extreme(Variable::Kind::kMaximum, a, b); }

bool are_equal(Size a, Size b) {
  if (a.typical() != b.typical()) return false;
  return a.simplified().formula() == b.simplified().formula() ||
         symbols_of(a, b).is_assumed_zero(a - b);
}

bool is_less(Size a, Size b) {
  const bool answer = a.typical() < b.typical();
  if (is_far(a) || is_far(b)) return answer;
  const Size margin = answer ? b - a - 1 : a - b;
  if (!is_never_negative(margin)) symbols_of(a, b).assume(margin, Guard::Kind::kAtLeastZero);
  return answer;
}

bool agree(Size a, Size b) {
  symbols_of(a, b).assume(a - b, Guard::Kind::kZero);
  return true;
}

}  // namespace open_sizes
}  // namespace edgewise
