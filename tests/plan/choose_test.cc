#include "plan/lower.h"

#include <cmath>

#include "support/programs.h"
#include "support/random_graph.h"

namespace edgewise::testing {
namespace {

/// The least total over all ways to leave one candidate in each unit from `first` on.
double cheapest(Units& units, const Access& access, size_t first = 0) {
  if (first == units.list.size()) return choose(units, access).nanoseconds;
  const std::vector<Candidate> all = units.list[first].candidates;
  double best = HUGE_VAL;
  for (const Candidate& candidate : all) {
    units.list[first].candidates = {candidate};
    best = std::min(best, cheapest(units, access, first + 1));
  }
  units.list[first].candidates = all;
  return best;
}

TEST(Choose, FindsWhatAnExhaustiveSearchFinds) {
  int searched = 0;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    const Graph graph = optimized(random_graph(seed));
    Units units = find_units(graph, portable_backend(), {});
    double combinations = 1;
    for (const Unit& unit : units.list) combinations *= static_cast<double>(unit.candidates.size());
    if (combinations < 4 || combinations > 100) continue;
    if (seed % 2 == 1) random_prices(seed)(units.list);
    const Access access(units, portable_backend());
    const double best = cheapest(units, access);
    const Choices choices = choose(units, access);
    EXPECT_LE(choices.nanoseconds, best * (1 + 1e-9)) << "seed " << seed;
    // A shared layout may be one that only a losing candidate asks for, which the search misses.
    const auto shares = [](const Choice& choice) { return choice.shared_layout.has_value(); };
    if (std::ranges::none_of(choices.list, shares)) {
      EXPECT_GE(choices.nanoseconds, best * (1 - 1e-9)) << "seed " << seed;
    }
    ++searched;
  }
  EXPECT_GE(searched, 50);
}

TEST(Choose, ListsRunnersUpThatAreNoCheaperThanTheWinner) {
  int listed = 0;
  for (uint64_t seed = 0; seed < 50; ++seed) {
    const Graph graph = optimized(random_graph(seed));
    const Units units = find_units(graph, portable_backend(), {});
    for (const Choice& choice : choose(units, Access(units, portable_backend())).list) {
      double previous = choice.candidate.step.nanoseconds;
      for (const RunnerUp& other : choice.candidate.step.runners_up) {
        const double total = other.nanoseconds + other.conversion_nanoseconds;
        EXPECT_GE(total, previous - 1e-6) << "seed " << seed;
        previous = total;
        ++listed;
      }
    }
  }
  EXPECT_GT(listed, 50);
}

}  // namespace
}  // namespace edgewise::testing
