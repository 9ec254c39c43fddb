#include "backends/cpu/backend.h"

#include <set>

#include "backends/cpu/kernel_check.h"
#include "formats/data/file_testing.h"
#include "ops/chain.h"
#include "ops/pool.h"
#include "ops/resize.h"
#include "support/programs.h"

namespace edgewise::testing {

namespace {

Cases cases_of(const Family& family) {
  Dice dice(1);
  return family.make(dice);
}

class Kernels : public ::testing::TestWithParam<Family> {};

TEST_P(Kernels, MatchTheReference) {
  constexpr int kMostFailures = 3;
  const Cases cases = cases_of(GetParam());
  ASSERT_FALSE(cases.empty());
  int failures = 0;
  for (size_t i = 0; i < cases.size() && failures < kMostFailures; ++i) {
    const ::testing::AssertionResult result = kernels_match_reference(cases[i], i);
    EXPECT_TRUE(result) << "case " << i;
    if (!result) ++failures;
  }
}

INSTANTIATE_TEST_SUITE_P(Shapes, Kernels, ::testing::ValuesIn(shape_families()),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Values, Kernels, ::testing::ValuesIn(value_families()),
                         ::testing::PrintToStringParamName());

TEST(CpuBackend, HasATestCaseThatSplitsTheWorkOfEveryKernel) {
  std::vector<Request> requests;
  for (const Family& family : shape_families()) {
    for (const Case& node : cases_of(family)) requests.push_back(request_for(node));
  }
  for (const cpu::CpuBackend& backend : runnable_backends()) {
    std::set<std::string> untested;
    for (const cpu::Kernel& kernel : backend.kernels()) {
      EXPECT_TRUE(untested.insert(kernel.name).second) << "two kernels are named " << kernel.name;
    }
    untested.erase("custom");  // It runs a user's code, and has tests of its own.
    for (const Request& request : requests) {
      for (const Candidate& candidate : backend.candidates(request)) {
        const Step& step = candidate.step;
        if (untested.contains(step.kernel) && backend.bind(step, 3)->tasks() > 1) {
          untested.erase(step.kernel);
        }
      }
    }
    EXPECT_EQ(untested, std::set<std::string>()) << backend.target().cpu;
  }
}

TEST(CpuBackend, PlansForEveryInstructionSetAndBindsOnlyThoseThatRunHere) {
  Dice dice(1);
  const Request request = request_for(weighted_case(dice, 4, {1, 8, 8}));
  for (const cpu::Isa& isa : cpu::all_isas()) {
    const cpu::CpuBackend backend(isa);
    const Step step = backend.candidates(request).at(0).step;
    EXPECT_GT(step.nanoseconds, 0);
    EXPECT_EQ(backend.estimate(step), step.nanoseconds);
    EXPECT_EQ(is_refused("cannot run", [&] { backend.bind(step, 1); }), isa.micro == nullptr);
  }
  EXPECT_TRUE(is_refused("unknown instruction set 'mmx'", [] { cpu::find_isa("mmx"); }));
  EXPECT_THROW(cpu::find_isa("mmx"), InputError);
}

TEST(CpuBackend, RefusesAStepThatItsKernelCannotTake) {
  Dice dice(1);
  const Backend& backend = portable_backend();
  const Request request = request_for(weighted_case(dice, 4, {1, 7, 8}));
  Step step = backend.candidates(request).at(0).step;
  step.inputs[1] = request.step.inputs[1];
  EXPECT_EQ(backend.estimate(step), std::nullopt);
  EXPECT_TRUE(is_refused("cannot take its operands", [&] { backend.bind(step, 1); }));
  EXPECT_THROW(backend.bind(step, 1), UnsupportedError);
  step.kernel = "magic";
  EXPECT_THROW(backend.bind(step, 1), UnsupportedError);
  EXPECT_EQ(backend.estimate(step), std::nullopt);
  EXPECT_TRUE(is_refused("no kernel 'magic'", [&] { backend.bind(step, 1); }));
}

TEST(CpuBackend, TakesNoChainThatItHasNoFastKernelFor) {
  Dice dice(1);
  const Case linear = weighted_case(dice, 100, {1, 8, 3});
  const auto offers_for = [&](const Ints& window) {
    const ops::Chain both{Op::kLinear, ops::Pool{Op::kMaxPool, window}, {10, 10}};
    return portable_backend().candidates(request_for({both, linear.inputs})).size();
  };
  EXPECT_GT(offers_for({3, 3}), 0);
  EXPECT_EQ(offers_for({9, 9}), 0);
}

TEST(CpuBackend, KeepsNoRingOfVeryLongRows) {
  const Case node{Op::kQConv,
                  {Tensor::filled({DType::kUint8, {1, 1, 16, 500'000}}, 0),
                   Tensor({DType::kInt8, {1, 1, 1, 16, 3}}), Tensor({DType::kInt32, {1}}),
                   Tensor({DType::kFloat32, {2, 1}})}};
  for (const Candidate& candidate : portable_backend().candidates(request_for(node))) {
    EXPECT_NE(candidate.step.kernel, "int8_depthwise");
  }
}

TEST(CpuBackend, BuildsNoTablesAlongAnEnormousAxis) {
  constexpr int64_t kLong = int64_t{1} << 33;
  const auto zeros = [](const Shape& shape) { return Tensor::filled({DType::kFloat32, shape}, 0); };
  const ops::Pool maximum{Op::kMaxPool, {2, 2}}, average{Op::kAveragePool, {2, 2}};
  const Cases cases = {{maximum, {zeros({1, 1, 4, kLong})}},
                       {average, {zeros({1, 1, 4, kLong})}},
                       {average, {zeros({1, 1, kLong, 4})}},
                       {ops::Resize{{1, 1, 4, kLong}, {1, 1, 1, 0x1p31}}, {zeros({1, 1, 4, 4})}}};
  for (const Case& node : cases) {
    for (const Candidate& candidate : portable_backend().candidates(request_for(node))) {
      EXPECT_EQ(candidate.step.kernel, "reference") << node.op.name();
    }
  }
}

}  // namespace
}  // namespace edgewise::testing
