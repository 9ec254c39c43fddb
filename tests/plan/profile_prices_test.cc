#include "plan/planner.h"

#include "base/checksum.h"
#include "support/networks.h"
#include "support/programs.h"

namespace edgewise::testing {
namespace {

class ProfilePrices : public ::testing::Test {
 protected:
  /// A profile of a machine on which every step takes `factor` times as long as modelled.
  PlanProfile profile(double factor) const {
    PlanProfile result;
    for (const Step& step : modelled.steps) {
      const double ms = step.nanoseconds / 1e6;
      result.plan.steps.push_back(
          {.kernel = step.kernel, .key = to_hex(step.key), .modelled_ms = ms});
      result.step_ms.emplace_back(3, factor * ms);
    }
    return result;
  }

  Plan replan(const PlanProfile& times) const {
    return make_plan(graph, portable_backend(), {.reprice = prices_from(times)});
  }

  const Graph graph = residual_network(1);
  const Program modelled = make_plan(graph, portable_backend()).program;
};

TEST_F(ProfilePrices, ChangeNothingForAMachineThatIsSlowerThroughout) {
  const Program program = replan(profile(7)).program;
  EXPECT_EQ(listing(program), listing(modelled));
  for (const Step& step : program.steps) EXPECT_TRUE(step.measured || step.is_copy());
}

TEST_F(ProfilePrices, ReplaceAKernelThatRanSlowly) {
  const auto slow = std::ranges::find(modelled.steps, Op::kLinear, &Step::op);
  PlanProfile times = profile(1);
  for (double& ms : times.step_ms.at(slow - modelled.steps.begin())) ms *= 50;
  const Plan plan = replan(times);
  EXPECT_EQ(std::ranges::count(plan.program.steps, slow->key, &Step::key), 0);
  EXPECT_TRUE(computes(plan, portable_backend(), graph));
}

TEST_F(ProfilePrices, IgnoreOneSlowRunAndTimesOfZero) {
  PlanProfile times = profile(1);
  for (size_t i = 0; i < times.step_ms.size(); i += 3) times.step_ms[i][1] *= 1000;
  EXPECT_EQ(listing(replan(times).program), listing(modelled));
  EXPECT_EQ(listing(replan(profile(0)).program), listing(modelled));
}

}  // namespace
}  // namespace edgewise::testing
