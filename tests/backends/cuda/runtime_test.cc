#include "backends/cuda/commands.h"
#include "backends/cuda/cuda_test.h"
#include "graph/builder.h"
#include "ops/matmul.h"
#include "support/random_graph.h"

namespace edgewise::testing {
namespace {

using ::testing::ElementsAre;

/// How many steps each launch of elementwise steps has.
std::vector<size_t> chains_in(const Program& program) {
  std::vector<size_t> lengths;
  for (const cuda::Command& command : cuda::commands_of(program, gpus::Storage(true))) {
    if (command.steps[0].kernel == "elementwise") lengths.push_back(command.steps.size());
  }
  return lengths;
}

TEST(CudaChains, HaveUpToFourSteps) {
  EXPECT_THAT(chains_in(plan_for_cuda(scaling_chain(1.5, 6))), ElementsAre(4, 2));
}

TEST(CudaChains, EndAtAValueThatIsReadAgain) {
  Graph graph = scaling_chain(1.5, 2);
  Builder b(graph);
  const ValueId middle = graph.outputs[0].value;
  graph.outputs[0].value = b.add(Op::kSub, {middle, b.activate(middle, {Op::kTanh})});
  EXPECT_THAT(chains_in(plan_for_cuda(graph)), ElementsAre(2, 2));
}

TEST(CudaChains, NeverOverwriteWhatOtherThreadsRead) {
  Program program = plan_for_cuda(scaling_chain(1.5, 2, 3));
  Operand& x = program.steps[1].inputs[0];
  ASSERT_EQ(x.location, program.steps[2].output().location);
  EXPECT_THAT(chains_in(program), ElementsAre(2));
  x.layout = Layout::ordered(x.shape(), {1, 0});
  EXPECT_THAT(chains_in(program), ElementsAre(1, 1));
}

TEST(CudaRuntime, RefusesAStepFromAFileThatNoKernelTakes) {
  Program program = plan_for_cuda(scaling_chain(2));
  program.steps[1].kernel = "attention";
  EXPECT_THROW(chains_in(program), UnsupportedError);
}

TEST(CudaRuntime, SharesNoMemoryWithAnotherGpu) {
  Graph graph;
  Builder b(graph);
  const ValueId x = graph.add_input("x", {DType::kFloat32, {4, 512, 512}});
  const ValueId y = b.add(Op::kMatMul, {x, x});
  // Only OpenCL takes a head of this size.
  graph.outputs = {{"y", b.add(ops::Attention{}, {x, y, y})}};
  const std::unique_ptr<const Runtime> first = make_runtime("cuda", "", nullptr),
                                       second = make_runtime("gpu", "", nullptr);
  const Plan plan =
      make_plan(graph, std::array{first.get(), second.get()}, portable_backend(), false);

  std::map<int64_t, std::string> writers;
  for (const Step& step : plan.program.steps) {
    for (const Operand& input : step.inputs) {
      EXPECT_TRUE(input.space != Space::kDevice || writers[input.location] == step.runtime)
          << listing(plan.program);
    }
    if (step.output().space == Space::kDevice) writers[step.output().location] = step.runtime;
  }
  EXPECT_EQ(plan.program.steps.front().runtime, "cuda");
  EXPECT_EQ(plan.program.steps.back().runtime, "gpu");
}

TEST(CudaRuntime, ComputesRandomGraphs) {
  if (!sweeps_gpu()) GTEST_SKIP() << kOnlyInSweep;
  const std::unique_ptr<Device> narrow = open_cuda(GpuPrecision::kFloat16),
                                wide = open_cuda(GpuPrecision::kFloat32);
  const std::unique_ptr<const Runtime> runtime = make_runtime("cuda", "", nullptr);
  int64_t taken = 0;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const Graph graph = optimized(random_graph(seed));
    const PlanOptions options{.reprice = seed % 2 == 0 ? Repricing() : random_prices(seed)};
    const Program program = with_packed_weights(
        make_plan(graph, std::array{runtime.get()}, portable_backend(), true, options));
    taken += std::ranges::count(program.steps, "cuda", &Step::runtime);
    Runner runner(program, seed % 3 == 0 ? *narrow : *wide);
    EXPECT_TRUE(computes(runner, graph, seed % 3 == 0 ? 1e-2 : 1e-4)) << "seed " << seed;
  }
  EXPECT_GT(taken, 300);
}

}  // namespace
}  // namespace edgewise::testing
