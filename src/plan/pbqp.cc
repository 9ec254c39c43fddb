#include "plan/pbqp.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>

namespace edgewise {
namespace {

size_t cheapest(const Pbqp::Costs& costs) {
  return std::ranges::min_element(costs) - costs.begin();
}

}  // namespace

size_t Pbqp::add_variable(Costs costs) {
  variables_.push_back({std::move(costs)});
  return variables_.size() - 1;
}

void Pbqp::connect(size_t a, size_t b, const Matrix& costs) {
  const size_t rows = variables_[a].costs.size(), columns = variables_[b].costs.size();
  Matrix& forward = variables_[a].edges.try_emplace(b, rows, Costs(columns)).first->second;
  Matrix& backward = variables_[b].edges.try_emplace(a, columns, Costs(rows)).first->second;
  for (size_t i = 0; i < rows; ++i) {
    for (size_t j = 0; j < columns; ++j) backward[j][i] = forward[i][j] += costs[i][j];
  }
}

double Pbqp::total(const std::vector<size_t>& choices) const {
  double sum = 0;
  for (size_t i = 0; i < variables_.size(); ++i) {
    sum += variables_[i].costs[choices[i]];
    for (const auto& [neighbour, costs] : variables_[i].edges) {
      if (neighbour > i) sum += costs[choices[i]][choices[neighbour]];
    }
  }
  return sum;
}

Pbqp::Solution Pbqp::solve() const {
  struct Removed {
    size_t index;
    Variable variable;
    std::optional<size_t> fixed;
  };
  Pbqp rest = *this;
  // A variable with a single option is no choice, whatever its degree.
  const auto difficulty = [&](size_t i) {
    const Variable& variable = rest.variables_[i];
    return std::pair(variable.costs.size() == 1 ? 0 : variable.edges.size(), i);
  };
  std::set<std::pair<size_t, size_t>> queue;
  for (size_t i = 0; i < variables_.size(); ++i) queue.insert(difficulty(i));

  Solution solution{std::vector<size_t>(variables_.size())};
  std::vector<Removed> removed;
  while (!queue.empty()) {
    const bool exact = queue.begin()->first <= 2;
    const size_t index = exact ? queue.begin()->second : queue.rbegin()->second;
    queue.erase(difficulty(index));
    for (const auto& edge : rest.variables_[index].edges) queue.erase(difficulty(edge.first));
    Removed& entry = removed.emplace_back(Removed{index, rest.detach(index)});
    if (exact && entry.variable.costs.size() > 1) {
      rest.fold_into_neighbours(entry.variable);
    } else {
      entry.fixed = rest.guess(entry.variable);
      solution.guesses += exact ? 0 : 1;
      for (const auto& [neighbour, costs] : entry.variable.edges) {
        Costs& theirs = rest.variables_[neighbour].costs;
        for (size_t j = 0; j < theirs.size(); ++j) theirs[j] += costs[*entry.fixed][j];
      }
    }
    for (const auto& edge : entry.variable.edges) queue.insert(difficulty(edge.first));
  }

  for (size_t i = removed.size(); i-- > 0;) {
    const auto& [index, variable, fixed] = removed[i];
    solution.choices[index] = fixed ? *fixed : cheapest(costs_given(variable, solution.choices));
  }
  if (solution.guesses > 0) improve(solution.choices);
  return solution;
}

Pbqp::Costs Pbqp::costs_given(const Variable& variable, const std::vector<size_t>& choices) {
  Costs result = variable.costs;
  for (const auto& [neighbour, costs] : variable.edges) {
    for (size_t i = 0; i < result.size(); ++i) result[i] += costs[i][choices[neighbour]];
  }
  return result;
}

Pbqp::Variable Pbqp::detach(size_t index) {
  for (const auto& edge : variables_[index].edges) variables_[edge.first].edges.erase(index);
  return std::move(variables_[index]);
}

// With at most two neighbours, the best option for each of their choices can be tabulated.
void Pbqp::fold_into_neighbours(const Variable& variable) {
  if (variable.edges.empty()) return;
  const auto& [a, to_a] = *variable.edges.begin();
  const auto& [b, to_b] = *variable.edges.rbegin();
  Matrix best(to_a[0].size(), Costs(a == b ? 1 : to_b[0].size(), HUGE_VAL));
  for (size_t own = 0; own < variable.costs.size(); ++own) {
    for (size_t i = 0; i < best.size(); ++i) {
      for (size_t j = 0; j < best[i].size(); ++j) {
        const double cost = variable.costs[own] + to_a[own][i] + (a == b ? 0 : to_b[own][j]);
        best[i][j] = std::min(best[i][j], cost);
      }
    }
  }
  if (a != b) return connect(a, b, best);
  for (size_t i = 0; i < best.size(); ++i) variables_[a].costs[i] += best[i][0];
}

// The option that is best if each neighbour then picks what suits it.
size_t Pbqp::guess(const Variable& variable) const {
  Costs totals = variable.costs;
  for (const auto& [neighbour, costs] : variable.edges) {
    for (size_t i = 0; i < totals.size(); ++i) {
      Costs theirs = variables_[neighbour].costs;
      for (size_t j = 0; j < theirs.size(); ++j) theirs[j] += costs[i][j];
      totals[i] += theirs[cheapest(theirs)];
    }
  }
  return cheapest(totals);
}

// Changes one choice at a time, for as long as that helps.
void Pbqp::improve(std::vector<size_t>& choices) const {
  constexpr int kMostRounds = 16;
  bool changed = true;
  for (int round = 0; changed && round < kMostRounds; ++round) {
    changed = false;
    for (size_t i = 0; i < variables_.size(); ++i) {
      const Costs costs = costs_given(variables_[i], choices);
      if (costs[cheapest(costs)] >= costs[choices[i]]) continue;
      choices[i] = cheapest(costs);
      changed = true;
    }
  }
}

}  // namespace edgewise
