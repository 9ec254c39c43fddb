// How a container stores open sizes; see schema.fbs.
#pragma once

#include "base/attributes.h"
#include "base/symbols.h"

namespace edgewise::container {

/// Numbers the formulas of one plan as they are written.
class SizeWriter {
 public:
  int64_t operator()(Size size) {
    if (size.formula() == nullptr) return size.typical();
    const auto [entry, is_new] = indices_.try_emplace(size.formula(), std::ssize(formulas));
    if (is_new) formulas.push_back(flattened(size.formula()->polynomial));
    return INT64_MIN + entry->second;
  }

  std::vector<Ints> formulas;

 private:
  static Ints flattened(const Polynomial& polynomial) {
    Ints terms;
    for (const auto& [factors, coefficient] : polynomial.terms()) {
      terms.insert(terms.end(), {coefficient, std::ssize(factors)});
      terms.insert(terms.end(), factors.begin(), factors.end());
    }
    return terms;
  }

  std::map<const Formula*, int64_t> indices_;
};

/// Without symbols, it reads every size as a number.
struct SizeReader {
  Size operator()(int64_t stored) const {
    const uint64_t index = static_cast<uint64_t>(stored) - static_cast<uint64_t>(INT64_MIN);
    if (index >= formulas.size()) return stored;
    Polynomial polynomial;
    for (std::span<const int64_t> rest = formulas[index]; !rest.empty();) {
      require(rest.size() >= 2 && rest[1] >= 0 && rest[1] <= std::ssize(rest) - 2,
              "a formula is cut short");
      Polynomial::Factors factors;
      for (const int64_t variable : rest.subspan(2, rest[1])) {
        require(variable >= 0 && variable < std::ssize(symbols->variables()),
                "a formula has a variable that does not exist");
        factors.push_back(static_cast<Polynomial::Variable>(variable));
      }
      std::ranges::sort(factors, std::greater<>());
      polynomial.add_term(factors, rest[0]);
      rest = rest.subspan(2 + rest[1]);
    }
    return symbols->size_of(polynomial);
  }

  Sizes operator()(std::span<const int64_t> stored) const {
    Sizes sizes;
    for (const int64_t each : stored) sizes.push_back((*this)(each));
    return sizes;
  }

  Symbols* symbols = nullptr;
  std::vector<std::span<const int64_t>> formulas;
};

}  // namespace edgewise::container
