#include "plan/pbqp.h"

#include <gtest/gtest.h>

#include <cmath>

#include "support/dice.h"

namespace edgewise::testing {
namespace {

/// Random costs on a given graph. They are whole numbers, so sums are exact.
class Problem {
 public:
  explicit Problem(uint64_t seed) : dice(seed) {}

  size_t add() {
    options_.push_back(dice.between(1, 3));
    return pbqp.add_variable(costs(options_.back()));
  }

  void connect(size_t a, size_t b) {
    Pbqp::Matrix matrix(options_[a]);
    for (Pbqp::Costs& row : matrix) row = costs(options_[b]);
    pbqp.connect(a, b, matrix);
  }

  double exhaustive_best() const {
    double best = HUGE_VAL;
    Dims choices(options_.size(), 0);
    do {
      best = std::min(best, pbqp.total({choices.begin(), choices.end()}));
    } while (advance(choices, options_));
    return best;
  }

  Dice dice;
  Pbqp pbqp;

 private:
  Pbqp::Costs costs(size_t count) {
    Pbqp::Costs result(count);
    for (double& cost : result) cost = static_cast<double>(dice.between(0, 100));
    return result;
  }

  Shape options_;
};

TEST(Pbqp, AddsUpOptionsAndRepeatedEdges) {
  Pbqp pbqp;
  const size_t a = pbqp.add_variable({1, 2}), b = pbqp.add_variable({10, 20, 30});
  pbqp.connect(a, b, {{100, 200, 300}, {400, 500, 0}});
  pbqp.connect(b, a, {{1000, 2000}, {3000, 4000}, {5000, 0}});
  EXPECT_EQ(pbqp.total({0, 1}), 3221);
  EXPECT_EQ(pbqp.solve().choices, (std::vector<size_t>{1, 2}));
}

TEST(Pbqp, IsExactOnSeriesParallelGraphs) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    Problem problem(seed);
    problem.add();
    problem.add();
    std::vector<std::pair<size_t, size_t>> edges = {{0, 1}};
    for (int i = 0; i < 7; ++i) {
      // A new variable goes into an edge, or beside it.
      const size_t edge = problem.dice.index(edges.size()), middle = problem.add();
      const auto [from, to] = edges[edge];
      if (problem.dice.one_in(2)) edges.erase(edges.begin() + edge);
      edges.insert(edges.end(), {{from, middle}, {middle, to}});
    }
    for (const auto& [from, to] : edges) problem.connect(from, to);
    const Pbqp::Solution solution = problem.pbqp.solve();
    ASSERT_EQ(solution.guesses, 0) << "seed " << seed;
    ASSERT_EQ(problem.pbqp.total(solution.choices), problem.exhaustive_best()) << "seed " << seed;
  }
}

TEST(Pbqp, ComesCloseOnDenseGraphsAndSaysWhenItGuessed) {
  double found = 0, best = 0;
  int guessed = 0;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Problem problem(seed);
    for (int i = 0; i < 8; ++i) {
      for (size_t added = problem.add(), other = 0; other < added; ++other) {
        if (!problem.dice.one_in(3)) problem.connect(other, added);
      }
    }
    const Pbqp::Solution solution = problem.pbqp.solve();
    const double excess = problem.pbqp.total(solution.choices) - problem.exhaustive_best();
    ASSERT_TRUE(excess == 0 || (excess > 0 && solution.guesses > 0)) << "seed " << seed;
    guessed += solution.guesses > 0 ? 1 : 0;
    found += problem.pbqp.total(solution.choices);
    best += problem.pbqp.total(solution.choices) - excess;
  }
  EXPECT_GT(guessed, 50);
  EXPECT_LT(found, 1.02 * best);
}

TEST(Pbqp, AvoidsInfiniteCostsAlongALongChain) {
  constexpr size_t kLength = 5000;
  Pbqp pbqp;
  pbqp.add_variable({HUGE_VAL, 0});
  for (size_t i = 1; i < kLength; ++i) {
    pbqp.connect(i - 1, pbqp.add_variable({0, 1}), {{0, HUGE_VAL}, {HUGE_VAL, 0}});
  }
  EXPECT_EQ(pbqp.solve().choices, std::vector<size_t>(kLength, 1));
}

TEST(Pbqp, SolvesTheEmptyProblem) { EXPECT_TRUE(Pbqp().solve().choices.empty()); }

}  // namespace
}  // namespace edgewise::testing
