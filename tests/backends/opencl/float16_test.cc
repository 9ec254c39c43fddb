#include "base/float16.h"

#include <cmath>

#include "backends/opencl/gpu_test.h"
#include "backends/opencl/memory.h"
#include "graph/builder.h"
#include "support/interpret.h"
#include "support/networks.h"
#include "support/programs.h"
#include "support/random_graph.h"

namespace edgewise::testing {
namespace {

using opencl::Fit;
using ::testing::Contains;
using ::testing::HasSubstr;

Fit fit_of(std::vector<float> values) {
  std::vector<uint16_t> float16(values.size());
  return opencl::to_float16(values, float16.data());
}

TEST(Float16Test, ConversionsAgreeWithCast) {
  for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    const std::array pair = {static_cast<uint16_t>(bits), static_cast<uint16_t>(bits + 1)};
    const std::array ends = {float16_value(pair[0]), float16_value(pair[1])};
    const double exact = load_float(DType::kFloat16, pair.data(), 0);
    ASSERT_TRUE(ends[0] == exact || (std::isnan(ends[0]) && std::isnan(exact))) << bits;
    const float tie = (ends[0] + ends[1]) / 2;
    for (const float value :
         {ends[0], tie, std::nextafter(tie, ends[0]), std::nextafter(tie, ends[1])}) {
      uint16_t got = 0, wanted = 0;
      opencl::to_float16({&value, 1}, &got);
      store_float(DType::kFloat16, &wanted, 0, value);
      ASSERT_TRUE(std::isnan(value) ? std::isnan(load_float(DType::kFloat16, &got, 0))
                                    : got == wanted)
          << value;
    }
  }
}

TEST(Float16Test, SaysWhatDoesNotFit) {
  EXPECT_EQ(fit_of({0, 65519, INFINITY, NAN, 1e-20F}), Fit::kFits);
  EXPECT_EQ(fit_of({0, -INFINITY}), Fit::kFits);
  EXPECT_EQ(fit_of({1, -65520}), Fit::kTooLarge);
  EXPECT_EQ(fit_of({0, 1e-12F}), Fit::kTooSmall);
}

class GpuFloat16Test : public GpuTest {
 protected:
  /// Runs on ones, but for one element. Gives the precision in which the run ends.
  std::string precision_after(const Graph& graph, float element = 1) {
    const opencl::Gpu gpu = open(GpuPrecision::kFloat16);
    Runner runner(plan_for_gpu(graph), gpu);
    const std::array inputs = {Tensor::filled(graph.type(graph.inputs[0].value), 1).copy()};
    inputs[0].data<float>()[inputs[0].count() - 1] = element;
    for (int run = 0; run < 2; ++run) {
      EXPECT_TRUE(all_close(runner.run(inputs), interpret(graph, inputs), 2e-3));
    }
    return std::string(runner.executor().precision(1));
  }
};

TEST_F(GpuFloat16Test, ANetworkStaysClose) {
  const opencl::Gpu gpu = open(GpuPrecision::kFloat16);
  const Graph graph = residual_network(1, 2);
  for (const opencl::Family& family : opencl::families()) {
    if (!sweeps_gpu() && family.name != "adreno") continue;
    Runner runner(plan_for_gpu(graph, family.name), gpu);
    EXPECT_TRUE(computes(runner, graph, 1e-2));
    EXPECT_FALSE(computes(runner, graph, 1e-6));
    EXPECT_EQ(runner.executor().precision(1), "float16");
  }
}

TEST_F(GpuFloat16Test, AutoFollowsTheDevice) {
  const opencl::Gpu gpu = open(GpuPrecision::kAuto);
  EXPECT_EQ(Runner(plan_for_gpu(scaling_chain(2)), gpu).executor().precision(1),
            hardware.has("cl_khr_fp16") ? "float16" : "");
}

TEST_F(GpuFloat16Test, WhatIsOutOfRangeRunsInFloat32) {
  EXPECT_EQ(precision_after(scaling_chain(3, 2), 7000), "float16");
  EXPECT_EQ(precision_after(scaling_chain(2), INFINITY), "float16");
  EXPECT_THAT(notices, ::testing::Not(Contains(HasSubstr("float32"))));

  EXPECT_EQ(precision_after(scaling_chain(3, 2), 8000), "");
  EXPECT_THAT(notices, Contains(HasSubstr("a value became too large for float16")).Times(1));
  EXPECT_EQ(precision_after(scaling_chain(0.5), 1e5), "");
  EXPECT_THAT(notices, Contains(HasSubstr("an input is too large")));
}

TEST_F(GpuFloat16Test, AQuietInputRunsInFloat32) {
  const Graph graph = scaling_chain(0.001);
  const opencl::Gpu gpu = open(GpuPrecision::kFloat16);
  Runner runner(plan_for_gpu(graph), gpu);
  const std::array inputs = {Tensor::filled(graph.type(graph.inputs[0].value), 1e-4).copy()};
  EXPECT_NEAR(runner.run(inputs)[0].get(0), 1e-7, 1e-10);
  EXPECT_THAT(notices, Contains(HasSubstr("an input is too small")));
}

TEST_F(GpuFloat16Test, WhatThePlanForeseesNeedsNoSecondRun) {
  for (const double factor : {1e5, 1e-9}) EXPECT_EQ(precision_after(scaling_chain(factor)), "");
  EXPECT_THAT(notices, ::testing::Not(Contains(HasSubstr("float32"))));
}

TEST_F(GpuFloat16Test, AnOverflowThatIsClippedAwayStillCounts) {
  Graph graph = scaling_chain(3, 2);
  Builder b(graph);
  graph.outputs[0].value =
      b.activate(b.with_scalar(Op::kDiv, graph.outputs[0].value, 1e3), {Op::kClip, 0, 100});
  EXPECT_EQ(precision_after(graph, 1e4), "");
}

/// GEMMs, rows and elementwise steps meet the other precision on either side.
TEST_F(GpuFloat16Test, EveryFamilyMixesPrecisions) {
  Graph graph = residual_network(1, 2);
  Builder b(graph);
  const ValueId y = graph.outputs[0].value;
  graph.outputs.push_back({"log", b.activate(y, {Op::kLog})});
  const opencl::Gpu gpu = open(GpuPrecision::kFloat16);
  for (const opencl::Family& family : opencl::families()) {
    if (!sweeps_gpu() && family.name != "adreno") continue;
    Runner runner(plan_for_gpu(graph, family.name), gpu);
    EXPECT_TRUE(computes(runner, graph, 1e-2));
    EXPECT_EQ(runner.executor().precision(1), "float16");
    EXPECT_EQ(runner.executor().precision(runner.executor().program().steps.size() - 1), "");
  }
}

}  // namespace
}  // namespace edgewise::testing
