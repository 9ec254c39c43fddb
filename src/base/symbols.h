// The open sizes of one program. Each is a polynomial whose variables are *symbols*, which a run
// gives, or quotients, minima and maxima of other sizes. Guards state what the compiler took for
// granted about them, so the program is right for all symbols that pass the guards.
#pragma once

#include <deque>
#include <string>
#include <tuple>

#include "base/polynomial.h"
#include "base/size.h"

namespace edgewise {

class Symbols;

struct Formula {
  Polynomial polynomial;
  int64_t typical;
  Symbols& symbols;
  /// Its place among the formulas of `symbols`.
  size_t index;
  /// What Size::simplified() gave when that many variables had been replaced.
  mutable Size simplified;
  mutable int replacements = -1;
};

/// Both ends are included.
struct Bounds {
  static constexpr int64_t kFarthest = int64_t{1} << 36;

  int64_t least = 0;
  int64_t most = kFarthest;

  bool contains(int64_t value) const { return value >= least && value <= most; }
  bool operator==(const Bounds&) const = default;
};

struct Variable {
  /// Containers store these numbers.
  enum class Kind : uint8_t { kSymbol, kQuotient, kMinimum, kMaximum };

  /// From those of its operands. A quotient rounds down, and is 0 for a divisor of 0.
  int64_t value(int64_t of_left, int64_t of_right) const;

  Kind kind = Kind::kSymbol;
  /// They depend only on earlier variables.
  Size left, right;
  /// What a run may give for a symbol.
  Bounds stated;
  /// Its range as far as the guards and its operands tell. It is what proofs go by.
  double least = 0, most = 0;
  /// What a guard has made it equal to. New formulas have that in its place.
  std::optional<Polynomial> replacement;
};

struct Guard {
  /// Containers store these numbers.
  enum class Kind : uint8_t {
    kAtLeastZero,
    kZero,   ///< The model needs two sizes to agree.
    kFixed,  ///< It is zero too, because the compiler needed a number.
  };

  bool admits(int64_t value) const { return kind == Kind::kAtLeastZero ? value >= 0 : value == 0; }

  Size size;
  Kind kind;
  /// The node that it is for.
  std::string origin;
};

/// One thread makes and uses the sizes while it compiles. After that, any may evaluate them.
class Symbols {
 public:
  Symbols() = default;
  Symbols(const Symbols&) = delete;
  Symbols& operator=(const Symbols&) = delete;

  /// All symbols come before the other variables.
  Size add_symbol(int64_t typical, Bounds bounds = {});
  /// A variable of another kind. Asking again gives the same one.
  Size derived(Variable::Kind kind, Size left, Size right);
  Size size_of(const Polynomial& polynomial);
  /// Remembers what `compute` gives for an operation on two sizes, which `name` tells apart.
  Size cached(char name, Size a, Size b, const std::function<Size()>& compute);
  Size simplified(const Formula& formula);

  /// New guards are for this node.
  void set_origin(std::string_view origin) { origin_ = origin; }
  /// Adds a guard, which must hold at typical sizes, and draws its conclusions.
  void assume(Size size, Guard::Kind kind);
  bool is_assumed_zero(Size size) const;
  /// Whether it can be shown that `size` is never negative while none of `given` is.
  bool is_never_negative(Size size, std::span<const Size> given = {});

  const std::deque<Variable>& variables() const { return variables_; }
  const std::vector<Guard>& guards() const { return guards_; }
  size_t formula_count() const { return formulas_.size(); }
  /// Of the symbols alone, in the order in which they were added.
  std::vector<int64_t> typical_symbols() const;
  /// `values` with symbol `index` set to `value`, and with those that guards tie to it in step.
  std::vector<int64_t> with_symbol(std::vector<int64_t> values, size_t index, int64_t value);
  /// Such as "384*s0*s1 + 2".
  std::string describe(Size size) const;

  /// From now on, a new guard is an internal error.
  void seal() { is_sealed_ = true; }

  /// For a reader of files. Unlike derived() and assume(), these draw no conclusions.
  void restore(const Variable& variable, int64_t typical_symbol);
  void restore(Guard guard) { guards_.push_back(std::move(guard)); }

 private:
  Size add_variable(Variable variable, int64_t typical);
  Polynomial with_replacements(const Polynomial& polynomial) const;
  bool solve(const Polynomial& zero);
  void narrow(const Polynomial& at_least_zero);
  /// In the bounds of the variables.
  double lowest(const Polynomial& polynomial) const;
  bool prove(const Polynomial& at_least_zero, std::span<const Polynomial> facts, int depth) const;

  std::deque<Variable> variables_;
  std::vector<int64_t> typical_;  ///< For each variable.
  std::deque<Formula> formulas_;
  std::map<Polynomial, const Formula*> by_polynomial_;
  std::vector<Guard> guards_;
  std::string origin_;
  /// What the guards say beyond bounds and replacements.
  std::vector<Polynomial> zeros_, not_negatives_;
  int replacements_ = 0;
  bool is_sealed_ = false;
  using Key = std::pair<const Formula*, int64_t>;
  std::map<std::tuple<char, Key, Key>, Size> results_;
};

Polynomial polynomial_of(Size size);

/// As Symbols::is_never_negative(), for any size.
bool is_never_negative(Size size, std::span<const Size> given = {});

/// The values of all sizes for one value of each symbol.
class SizeValues {
 public:
  /// Without symbols, it serves for numbers alone.
  SizeValues() = default;
  SizeValues(const Symbols& symbols, std::span<const int64_t> values) { assign(symbols, values); }
  /// Keeps its memory. It and the others throw an UnsupportedError if a size overflows.
  void assign(const Symbols& symbols, std::span<const int64_t> values);

  /// The first symbol that is out of its stated bounds.
  std::optional<size_t> stray_symbol() const { return stray_; }
  /// The first guard that fails, or null.
  const Guard* broken_guard() const;
  bool are_admitted() const { return !stray_ && broken_guard() == nullptr; }

  int64_t operator()(Size size) const {
    return size.formula() == nullptr ? size.typical() : of(*size.formula());
  }

 private:
  int64_t of(const Formula& formula) const;

  const Symbols* symbols_ = nullptr;
  std::optional<size_t> stray_;
  mutable std::vector<int64_t> variables_;
  mutable std::vector<std::optional<int64_t>> formulas_;
};

}  // namespace edgewise
