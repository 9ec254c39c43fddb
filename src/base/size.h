#pragma once

#include <fmt/core.h>

#include <concepts>
#include <cstdint>
#include <optional>

namespace edgewise {

struct Formula;

/// A length, a stride or an offset. It is a number, or else it is *open*: a formula in sizes that
/// only a run gives, together with the value that it has at typical sizes.
///
/// Code that ignores the difference is still right, because whatever it takes for granted becomes
/// a guard that each run checks (base/symbols.h):
///
///   + - * / %    Give a formula.
///   < <= > >=    Give the answer at typical sizes. Unless that is certain, it becomes a guard.
///   int64_t      Gives the typical value, and fixes the size to it by a guard.
///   ==           Is true only if the two are equal at all sizes, and adds no guard. So it may pick
///                a shortcut, but the other way must be right too. See agree().
class Size {
 public:
  constexpr Size(int64_t value = 0) : typical_(value) {}
  explicit Size(const Formula& formula);

  operator int64_t() const {
    if (formula_ != nullptr) [[unlikely]]
      fix();
    return typical_;
  }
  /// For what decides only the speed, or the text of a message.
  int64_t typical() const { return typical_; }
  /// Null for a number.
  const Formula* formula() const { return formula_; }
  bool is_open() const { return formula_ != nullptr && simplified().formula_ != nullptr; }
  /// With all that guards have settled since it was made.
  Size simplified() const;

  Size& operator+=(Size other);
  Size& operator-=(Size other);
  Size& operator*=(Size other);
  Size& operator/=(Size other);

 private:
  void fix() const;

  int64_t typical_;
  const Formula* formula_ = nullptr;
};

/// The operations on sizes of which at least one has a formula.
namespace open_sizes {
Size add(Size a, Size b);
Size subtract(Size a, Size b);
Size multiply(Size a, Size b);
Size divide(Size a, Size b);
Size least(Size a, Size b);
Size greatest(Size a, Size b);
bool are_equal(Size a, Size b);
bool is_less(Size a, Size b);
bool agree(Size a, Size b);
}  // namespace open_sizes

inline bool are_numbers(Size a, Size b) { return a.formula() == nullptr && b.formula() == nullptr; }

/// Two operands that are sizes or integers, and not both integers.
template <typename A, typename B>
concept SizeOperands = (std::same_as<A, Size> && (std::same_as<B, Size> || std::integral<B>)) ||
                       (std::integral<A> && std::same_as<B, Size>);

// NOLINTBEGIN(bugprone-macro-parentheses): Result is a type.
#define EDGEWISE_SIZE_OPERATOR(Result, op, function)                \
  template <typename A, typename B>                                 \
  requires SizeOperands<A, B> Result operator op(A left, B right) { \
    const Size a(left), b(right);                                   \
    if (are_numbers(a, b)) [[likely]]                               \
      return a.typical() op b.typical();                            \
    return function;                                                \
  }
EDGEWISE_SIZE_OPERATOR(Size, +, open_sizes::add(a, b))
EDGEWISE_SIZE_OPERATOR(Size, -, open_sizes::subtract(a, b))
EDGEWISE_SIZE_OPERATOR(Size, *, open_sizes::multiply(a, b))
EDGEWISE_SIZE_OPERATOR(Size, /, open_sizes::divide(a, b))
EDGEWISE_SIZE_OPERATOR(Size, %, a - a / b * b)
EDGEWISE_SIZE_OPERATOR(bool, ==, open_sizes::are_equal(a, b))
EDGEWISE_SIZE_OPERATOR(bool, !=, !open_sizes::are_equal(a, b))
EDGEWISE_SIZE_OPERATOR(bool, <, open_sizes::is_less(a, b))
EDGEWISE_SIZE_OPERATOR(bool, >, open_sizes::is_less(b, a))
EDGEWISE_SIZE_OPERATOR(bool, <=, !open_sizes::is_less(b, a))
EDGEWISE_SIZE_OPERATOR(bool, >=, !open_sizes::is_less(a, b))
#undef EDGEWISE_SIZE_OPERATOR
// NOLINTEND(bugprone-macro-parentheses)

template <std::same_as<Size> S>
Size operator-(S size) {
  return 0 - size;
}
inline Size& Size::operator+=(Size other) { return *this = *this + other; }
inline Size& Size::operator-=(Size other) { return *this = *this - other; }
inline Size& Size::operator*=(Size other) { return *this = *this * other; }
inline Size& Size::operator/=(Size other) { return *this = *this / other; }

/// Unlike std::min and std::max, these give formulas and add no guard.
inline Size min(Size a, Size b) {
  return are_numbers(a, b) ? (b < a ? b : a) : open_sizes::least(a, b);
}
inline Size max(Size a, Size b) {
  return are_numbers(a, b) ? (a < b ? b : a) : open_sizes::greatest(a, b);
}
inline Size clamp(Size size, Size least, Size most) { return min(max(size, least), most); }

/// For two sizes that the model needs to be equal. If they are at typical sizes, that becomes a
/// guard, and from then on they are ==.
inline bool agree(Size a, Size b) {
  return a.typical() == b.typical() && (are_numbers(a, b) || open_sizes::agree(a, b));
}

/// dividend = quotient * divisor + remainder, at all sizes. For a dividend that is not negative and
/// a positive divisor, the remainder is as small as their formulas allow.
struct Division {
  Size quotient;
  Size remainder;
};
Division long_division(Size dividend, Size divisor);

/// Empty unless the divisor, which is not zero, divides the dividend at all sizes.
inline std::optional<Size> exact_quotient(Size dividend, Size divisor) {
  const Division division = are_numbers(dividend, divisor)
                                ? Division{dividend / divisor, dividend % divisor}
                                : long_division(dividend, divisor);
  return division.remainder == 0 ? std::optional(division.quotient) : std::nullopt;
}

/// Its value once the open sizes are far above any number in the model. That orders strides.
double eventual_value(Size size);

}  // namespace edgewise

template <std::integral Integer>
struct std::common_type<edgewise::Size, Integer> : std::type_identity<edgewise::Size> {};
template <std::integral Integer>
struct std::common_type<Integer, edgewise::Size> : std::type_identity<edgewise::Size> {};

template <>
struct fmt::formatter<edgewise::Size> {
  constexpr auto parse(format_parse_context& context) { return context.begin(); }
  auto format(edgewise::Size size, format_context& context) const {
    return fmt::format_to(context.out(), "{}", size.typical());
  }
};
