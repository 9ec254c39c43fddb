#include "plan/runtime.h"
#include "backends/registry.h"

#include <thread>

#include "backends/opencl/gpu_test.h"
#include "backends/opencl/pipeline.h"
#include "exec/local_measurer.h"
#include "graph/builder.h"
#include "support/allocations.h"
#include "support/networks.h"
#include "support/programs.h"
#include "support/random_graph.h"

namespace edgewise::testing {
namespace {

using opencl::fit_group;
using opencl::Group;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

bool reads_images(const Program& program) {
  return std::ranges::any_of(program.steps,
                             [](const Step& s) { return s.kernel.ends_with("_image"); });
}

/// One Linear, which has a choice of kernels.
Graph projection() {
  Graph graph;
  Builder b(graph);
  const auto weights = [&](const Shape& shape) {
    return b.constant(random_tensor({DType::kFloat32, shape}, 1));
  };
  const ValueId x = graph.add_input("x", {DType::kFloat32, {50, 16}});
  graph.outputs = {{"y", b.add(Op::kLinear, {x, weights({1, 24, 16}), weights({24})})}};
  return graph;
}

TEST(GpuPlanTest, FamiliesHaveTheirOwnPlans) {
  EXPECT_TRUE(reads_images(plan_for_gpu(wide_convolution(), "adreno")));
  EXPECT_FALSE(reads_images(plan_for_gpu(wide_convolution(), "mali")));
  EXPECT_EQ(make_runtime("gpu", "", nullptr)->target().family, "generic");
  EXPECT_THAT([] { make_runtime("gpu", "voodoo", nullptr); },
              ThrowsMessage<Error>(HasSubstr("adreno, mali")));
}

TEST(GpuPlanTest, OnlyTheEndsOfANetworkAreTransferred) {
  const Program program = plan_for_gpu(residual_network(1));
  EXPECT_EQ(std::ranges::count(program.steps, "upload", &Step::kernel), 1);
  EXPECT_EQ(std::ranges::count(program.steps, "download", &Step::kernel), 1);
  EXPECT_EQ(std::ranges::count(program.steps, "gpu", &Step::runtime), std::ssize(program.steps));
}

TEST(GpuPlanTest, WorkGroupsFitTheDeviceAndTheGrid) {
  EXPECT_EQ(fit_group({8, 16}, {100, 100}, {256, 256}, 256), (Group{8, 16}));
  EXPECT_EQ(fit_group({8, 16}, {3, 100}, {256, 256}, 256), (Group{4, 32}));
  EXPECT_EQ(fit_group({8, 16}, {250, 1}, {256, 256}, 256), (Group{128, 1}));
  EXPECT_EQ(fit_group({8, 16}, {100, 100}, {256, 256}, 48), (Group{8, 6}));
  EXPECT_EQ(fit_group({256, 1}, {4096, 9}, {64, 2}, 1024), (Group{64, 2}));
  EXPECT_EQ(fit_group({32, 1}, {32, 1}, {1, 1}, 1), (Group{1, 1}));
}

TEST_F(GpuTest, NetworksMatchTheReference) {
  for (uint64_t seed = 0; seed < 6; ++seed) {
    const Graph graph = residual_network(seed, 1 + static_cast<int64_t>(seed % 3));
    for (const opencl::Family& family : opencl::families()) {
      if (!sweeps_gpu() && family.name != "cpu") continue;
      EXPECT_TRUE(computes(plan_for_gpu(graph, family.name), shared_gpu(), graph)) << seed;
    }
  }
}

TEST_F(GpuTest, RandomGraphsMatchTheReference) {
  for (uint64_t seed = 0; seed < (sweeps_gpu() ? 100 : 5); ++seed) {
    const Graph graph = random_graph(seed);
    const auto runtime = make_runtime("gpu", seed % 5 == 4 ? "adreno" : "cpu", nullptr);
    const Plan plan = make_plan(optimized(graph), std::array<const Runtime*, 1>{runtime.get()},
                                portable_backend(), true,
                                {.reprice = seed % 5 == 3 ? random_prices(seed) : nullptr});
    EXPECT_TRUE(computes(with_packed_weights(plan), shared_gpu(), graph)) << seed;
  }
}

TEST_F(GpuTest, APlanWithImagesRunsWithoutThem) {
  const Program program = plan_for_gpu(projection(), "adreno");
  ASSERT_TRUE(reads_images(program));
  Spy spy(hardware);
  if (hardware.image_texels > 0) {
    EXPECT_TRUE(computes(program, open(), projection()));
    EXPECT_EQ(spy.calls["clCreateImage"], 2);
    spy.fault = {"clCreateImage", 4};
    EXPECT_TRUE(computes(program, open(), projection()));
    spy.fault = {"clBuildProgram", spy.calls["clBuildProgram"] + 1};
    EXPECT_TRUE(computes(program, open(), projection()));
    EXPECT_THAT(notices.back(), HasSubstr("cannot build kernels that read images"));
  }
  spy.calls.clear();
  hardware.image_texels = 0;
  EXPECT_TRUE(computes(program, open(), projection()));
  EXPECT_EQ(spy.calls["clCreateImage"], 0);
}

TEST_F(GpuTest, TeamsWorkInSmallGroups) {
  Graph graph;
  const ValueId x = graph.add_input("x", {DType::kFloat32, {5, 99}});
  graph.outputs = {{"y", Builder(graph).add(Op::kSoftmax, {x})}};
  hardware.largest_group = {3, 1};
  EXPECT_TRUE(computes(plan_for_gpu(graph, "mali"), open(), graph));
}

TEST_F(GpuTest, ASteadyRunWaitsOnceAndNeitherBindsNorAllocates) {
  const Graph graph = scaling_chain(0.9, 60);
  const std::vector<Tensor> inputs = random_inputs(graph, 1);
  Spy spy(hardware);
  const opencl::Gpu gpu = open();
  Runner runner(plan_for_gpu(graph), gpu);
  runner.run(inputs);
  spy.calls.clear();
  runner.run(inputs);
  EXPECT_EQ(spy.calls["clFinish"], 1);
  EXPECT_EQ(spy.calls["clEnqueueNDRangeKernel"], 60);
  EXPECT_EQ(spy.calls["clReleaseEvent"], 62);
  EXPECT_EQ(spy.calls["clSetKernelArg"] + spy.calls["clCreateBuffer"], 0);
  const int64_t before = allocations();
  runner.run(inputs);
  EXPECT_EQ(allocations(), before);
}

TEST_F(GpuTest, EventsTimeEachStep) {
  const Graph graph = scaling_chain(0.9, 3, 1000);
  Runner runner(plan_for_gpu(graph), shared_gpu());
  std::vector<double> milliseconds(5, -1);
  runner.run(random_inputs(graph, 1), milliseconds);
  EXPECT_THAT(milliseconds, ::testing::Each(::testing::Gt(0)));
}

TEST_F(GpuTest, SessionsShareWeights) {
  const Program program = plan_for_gpu(projection());
  Spy spy(hardware);
  const opencl::Gpu gpu = open();
  auto first = std::make_unique<Runner>(program, gpu);
  Runner second(program, gpu);
  EXPECT_EQ(spy.calls["clEnqueueWriteBuffer"], 2);
  first = nullptr;
  EXPECT_TRUE(computes(second, projection()));
}

TEST_F(GpuTest, ThreadsGetTheSameBits) {
  const Graph graph = residual_network(1);
  const Program program = plan_for_gpu(graph);
  const std::vector<Tensor> inputs = random_inputs(graph, 1);
  const Tensor expected = Runner(program, shared_gpu()).run(inputs)[0];
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      Runner runner(program, shared_gpu());
      for (int i = 0; i < 10; ++i) EXPECT_TRUE(runner.run(inputs)[0] == expected);
    });
  }
}

TEST_F(GpuTest, StepsThatNoKernelTakesAreRefused) {
  const Program good = plan_for_gpu(projection());
  const std::function<void(Program&)> damages[] = {
      [](Program& p) { p.steps[1].kernel = "linear_99x99"; },
      [](Program& p) { p.steps[1].kernel = "softmax"; },
      [](Program& p) { p.steps[1].kernel = "upload"; },
      [](Program& p) { p.steps[1].op = Op::kDelegate; },
      [](Program& p) { p.steps[1].inputs[0].space = Space::kInput; },
      [](Program& p) {
        p.steps[1].inputs[1].layout = {{p.steps[1].inputs[1].layout.count(), 0}};
      },
      [](Program& p) {
        p.steps[1].inputs[0].packed_shape = Shape{1}, p.steps[1].inputs[0].layout = {};
      },
      [](Program& p) {
        p.steps[1].inputs[2].layout = {{24, 0}};
      },
      [](Program& p) { p.steps[1].op = p.steps[1].op.with(Activation{Op::kScaledTanh}); },
      [](Program& p) {
        p.steps[1].hints.work_group = {0, 4};
      },
      [](Program& p) {
        p.steps[0].inputs[0].layout = {{800, 0}};
      },
      [](Program& p) { p.steps[2].kernel = "upload"; },
      [](Program& p) { p.target.runtimes.clear(); },
      [](Program& p) { p.target.runtimes[0].family = "voodoo"; }};
  for (const auto& damage : damages) {
    Program program = good;
    damage(program);
    EXPECT_THROW(Runner(program, shared_gpu()), Error) << &damage - damages;
  }
}

TEST_F(GpuTest, TuningMeasuresOnceAndKeepsTheResultsRight) {
  Spy spy(hardware);
  const opencl::Gpu gpu(hardware, {.gpu_precision = GpuPrecision::kFloat32, .profile = true});
  Measurements measurements;
  std::vector<double> progress;
  LocalMeasurer measurer(nullptr, {&gpu});
  Tuning tuning{measurer, measurements, 600, [&](double share) { progress.push_back(share); }};
  const Program tuned = plan_for_gpu(projection(), "cpu", {.tuning = &tuning}, &gpu);
  EXPECT_TRUE(tuned.steps[1].measured);
  EXPECT_EQ(measurements.size(), 4) << "two kernels, and two more work-groups for the winner";
  EXPECT_TRUE(std::ranges::is_sorted(progress));
  EXPECT_TRUE(computes(tuned, gpu, projection()));

  // What is stored decides, and the device is left alone.
  spy.calls.clear();
  for (auto& [name, nanoseconds] : measurements) {
    if (name.ends_with("[4,4]")) nanoseconds = 1e-3;
  }
  const Program again = plan_for_gpu(projection(), "cpu", {.tuning = &tuning}, &gpu);
  if (again.steps[1].kernel == tuned.steps[1].kernel) {
    EXPECT_EQ(spy.calls["clEnqueueNDRangeKernel"], 0);
    EXPECT_EQ(again.steps[1].hints.work_group, (Ints{4, 4}));
  }
  EXPECT_TRUE(computes(again, gpu, projection()));
}

TEST_F(GpuTest, TuningWithoutTimeKeepsThePlan) {
  Measurements measurements;
  LocalMeasurer measurer(nullptr, {&shared_gpu()});
  Tuning tuning{measurer, measurements, 0};
  EXPECT_EQ(listing(plan_for_gpu(projection(), "cpu", {.tuning = &tuning}, &shared_gpu())),
            listing(plan_for_gpu(projection())));
  EXPECT_TRUE(measurements.empty());
}

}  // namespace
}  // namespace edgewise::testing
