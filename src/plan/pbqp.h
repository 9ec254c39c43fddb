#pragma once

#include <cstddef>
#include <map>
#include <vector>

namespace edgewise {

/// A partitioned Boolean quadratic problem: give each variable one of its options, so that the
/// costs of the options, plus those of connected pairs of options, are least.
class Pbqp {
 public:
  using Costs = std::vector<double>;
  using Matrix = std::vector<Costs>;

  struct Solution {
    std::vector<size_t> choices;
    /// How many variables were fixed by a guess. With none, the solution is optimal.
    int guesses = 0;
  };

  size_t add_variable(Costs costs);
  /// Adds costs[option of a][option of b]. The variables must differ.
  void connect(size_t a, size_t b, const Matrix& costs);

  double total(const std::vector<size_t>& choices) const;
  /// What each option of one variable costs, with its edges, if the others keep their choices.
  Costs costs_given(size_t variable, const std::vector<size_t>& choices) const {
    return costs_given(variables_[variable], choices);
  }
  /// Exact for series-parallel graphs, which chains, residual blocks and branches are.
  Solution solve() const;

 private:
  struct Variable {
    Costs costs;
    std::map<size_t, Matrix> edges;  ///< By neighbour, as [own option][neighbour's option].
  };

  /// The cost of each option of `variable`, given the choices of its neighbours.
  static Costs costs_given(const Variable& variable, const std::vector<size_t>& choices);
  Variable detach(size_t index);
  void fold_into_neighbours(const Variable& variable);
  size_t guess(const Variable& variable) const;
  void improve(std::vector<size_t>& choices) const;

  std::vector<Variable> variables_;
};

}  // namespace edgewise
