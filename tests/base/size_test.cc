#include <gtest/gtest.h>

#include <functional>

#include "base/symbols.h"
#include "support/dice.h"

namespace edgewise::testing {
namespace {

using Values = std::vector<int64_t>;

/// A size, and the same arithmetic on plain numbers.
struct Expression {
  Size size;
  std::function<int64_t(const Values&)> value;
};

/// Grows expressions in three symbols. None is negative or divides by zero.
class Expressions {
 public:
  explicit Expressions(uint64_t seed) : dice_(seed) {
    for (size_t i = 0; i < 3; ++i) {
      leaves_.push_back({symbols.add_symbol(dice_.between(2, 40), {0, kMost}),
                         [i](const Values& values) { return values[i]; }});
    }
  }

  Expression any(int depth) {
    if (depth == 0) return dice_.one_in(3) ? number(dice_.between(0, 9)) : leaves_[dice_.index(3)];
    const Expression a = any(depth - 1), b = any(static_cast<int>(dice_.index(depth)));
    const Expression divisor =
        dice_.one_in(4) ? both(b, number(1), std::plus<>()) : number(dice_.between(1, 8));
    const auto least = [](Size x, Size y) { return min(x, y); };
    const auto greatest = [](Size x, Size y) { return max(x, y); };
    switch (dice_.index(7)) {
      case 0:
        return both(a, b, std::plus<>());
      case 1:
        return both(a, b, std::multiplies<>());
      case 2:
        return both(a, divisor, std::divides<>());
      case 3:
        return both(a, divisor, std::modulus<>());
      case 4:
        return both(a, b, least);
      case 5:
        return both(a, b, greatest);
      default:
        return both(both(a, b, std::minus<>()), number(0), greatest);
    }
  }

  Values values() {
    Values values(leaves_.size());
    for (int64_t& value : values)
      value = dice_.pick<int64_t>({0, 1, kMost, dice_.between(2, kMost)});
    return values;
  }

  Symbols symbols;

 private:
  static constexpr int64_t kMost = 50;

  static Expression number(int64_t value) {
    return {value, [value](const Values&) { return value; }};
  }
  template <typename Operation>
  static Expression both(const Expression& a, const Expression& b, Operation operation) {
    return {operation(a.size, b.size), [=](const Values& values) {
              return Size(operation(Size(a.value(values)), Size(b.value(values)))).typical();
            }};
  }

  Dice dice_;
  std::vector<Expression> leaves_;
};

constexpr uint64_t kSeeds = 400;
constexpr int kPoints = 60;

TEST(OpenSizes, EqualPlainArithmeticAtEverySize) {
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    Expressions made(seed);
    const Expression e = made.any(3);
    EXPECT_EQ(e.size.typical(), e.value(made.symbols.typical_symbols())) << "seed " << seed;
    for (int i = 0; i < kPoints; ++i) {
      const Values point = made.values();
      const SizeValues values(made.symbols, point);
      if (!values.are_admitted()) continue;
      ASSERT_EQ(values(e.size), e.value(point))
          << made.symbols.describe(e.size) << ", seed " << seed;
    }
  }
}

TEST(OpenSizes, GiveAnswersThatHoldWhereverTheGuardsDo) {
  int admitted = 0, refused = 0;
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    Expressions made(seed);
    const Expression a = made.any(2), b = made.any(2), c = made.any(2), d = made.any(1);
    const bool is_less = a.size < b.size, do_agree = agree(b.size, c.size);
    const bool are_equal = a.size == c.size, is_proved = is_never_negative(c.size - d.size);
    const bool is_fixed = seed % 4 == 0;
    const int64_t fixed = is_fixed ? static_cast<int64_t>(d.size) : 0;
    const Size sum = a.size.simplified() + d.size;
    for (int i = 0; i <= kPoints; ++i) {
      const Values point = i == 0 ? made.symbols.typical_symbols() : made.values();
      const SizeValues values(made.symbols, point);
      if (!values.are_admitted()) {
        ASSERT_NE(i, 0) << "seed " << seed;
        ++refused;
        continue;
      }
      ++admitted;
      ASSERT_EQ(is_less, a.value(point) < b.value(point)) << "seed " << seed;
      ASSERT_TRUE(!do_agree || b.value(point) == c.value(point)) << "seed " << seed;
      ASSERT_TRUE(!are_equal || a.value(point) == c.value(point)) << "seed " << seed;
      ASSERT_TRUE(!is_proved || c.value(point) >= d.value(point)) << "seed " << seed;
      ASSERT_TRUE(!is_fixed || fixed == d.value(point)) << "seed " << seed;
      ASSERT_EQ(values(sum), a.value(point) + d.value(point)) << "seed " << seed;
    }
  }
  EXPECT_GT(admitted, 10 * kSeeds);
  EXPECT_GT(refused, 10 * kSeeds);
}

TEST(OpenSizes, NeedNoGuardForWhatIsCertain) {
  Symbols symbols;
  const Size n = symbols.add_symbol(5, {1, 100}), w = symbols.add_symbol(64, {8, 4096});
  EXPECT_TRUE(n * w * 12 / (w * 4) == 3 * n);
  EXPECT_TRUE((2 * w + 1) / 2 == w);
  EXPECT_TRUE(min(n, n * w) == n);
  EXPECT_TRUE(w / 2 <= w);
  EXPECT_FALSE(n == 5);
  EXPECT_FALSE(exact_quotient(w, 2));
  EXPECT_TRUE(symbols.guards().empty());
}

TEST(OpenSizes, RefuseAValueThatOverflows) {
  Symbols symbols;
  const Size n = symbols.add_symbol(5);
  const Size cube = n * n * n;
  EXPECT_THROW(SizeValues(symbols, Values{int64_t{1} << 30})(cube), UnsupportedError);
}

}  // namespace
}  // namespace edgewise::testing
