// The program cache, and drivers that fail.
#include "backends/opencl/gpu_test.h"
#include "support/folder.h"
#include "support/networks.h"
#include "support/random_graph.h"

namespace edgewise::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class GpuCacheTest : public GpuTest {
 protected:
  /// Opens the device anew, runs a graph, and gives the notices.
  std::vector<std::string> run() {
    const Graph graph = scaling_chain(3, 2);
    EXPECT_TRUE(
        computes(plan_for_gpu(graph), open(GpuPrecision::kFloat32, folder / "new/cache"), graph));
    return std::exchange(notices, {});
  }
  std::vector<std::string> files() const {
    std::vector<std::string> paths;
    for (const auto& entry : std::filesystem::directory_iterator(folder / "new/cache")) {
      paths.push_back(entry.path());
    }
    return paths;
  }

  Folder folder;
};

constexpr const char* kBuilt = "the GPU's programs: 0 from the cache, 1 built";
constexpr const char* kCached = "the GPU's programs: 1 from the cache, 0 built";

TEST_F(GpuCacheTest, IsUsedUnlessItIsDamaged) {
  EXPECT_THAT(run(), ElementsAre(kBuilt));
  Spy spy(hardware);
  EXPECT_THAT(run(), ElementsAre(kCached));
  EXPECT_EQ(spy.calls["clCreateProgramWithSource"], 0);

  const std::string path = files().at(0), good = folder.read(path);
  std::string flipped = good, newer = good;
  flipped[good.size() / 2] ^= 1;
  newer[newer.find('\n') - 1] = '9';
  for (const std::string& bad : {flipped, newer, good.substr(0, good.size() - 1), std::string()}) {
    folder.write(path, bad);
    EXPECT_THAT(run(), ElementsAre(HasSubstr("damaged"), kBuilt));
  }
  spy.fault = {"clCreateProgramWithBinary", spy.calls["clCreateProgramWithBinary"] + 1};
  EXPECT_THAT(run(), ElementsAre(HasSubstr("failed to take its binary"), kBuilt));
  EXPECT_THAT(run(), ElementsAre(kCached));
}

TEST_F(GpuCacheTest, IsOfNoUseToAnotherDriver) {
  run();
  const std::string first = files().at(0);
  hardware.identity += " and a patch";
  EXPECT_THAT(run(), ElementsAre(kBuilt));
  ASSERT_EQ(files().size(), 2);
  folder.write(files()[files()[0] == first ? 1 : 0], folder.read(first));
  EXPECT_THAT(run(), ElementsAre(HasSubstr("another device"), kBuilt));
}

TEST_F(GpuCacheTest, NeedNotBeWritable) {
  folder.write("new", "a file in the way");
  EXPECT_THAT(run(), ElementsAre(HasSubstr("were not cached"), kBuilt));
}

TEST_F(GpuTest, BuildsFollowNeitherDepthNorBatch) {
  Spy spy(hardware);
  const opencl::Gpu gpu = open();
  const auto builds_for = [&](const Graph& graph) {
    spy.calls.clear();
    EXPECT_TRUE(computes(plan_for_gpu(graph), gpu, graph));
    return spy.calls["clBuildProgram"];
  };
  EXPECT_EQ(builds_for(scaling_chain(0.9, 40)), 1);
  EXPECT_EQ(builds_for(scaling_chain(0.8, 80, 500)), 0);
  int64_t builds = 0;
  for (int64_t seed = 0; seed < 20; ++seed) builds += builds_for(residual_network(seed, 1 + seed));
  EXPECT_LE(builds, 8) << "two tiles of Linear and Conv, a depthwise, a pool, a mean and a softmax";
}

TEST_F(GpuTest, EveryFailingCallIsAnErrorAndLeavesNothingBehind) {
  const Graph graph = scaling_chain(3, 2);
  const Program program = plan_for_gpu(graph);
  const std::vector<Tensor> inputs = random_inputs(graph, 1);
  std::vector<double> milliseconds(program.steps.size());
  Spy spy(hardware);
  const auto attempt = [&] {
    const opencl::Gpu gpu = open(GpuPrecision::kFloat16);
    Runner(program, gpu).run(inputs, milliseconds);
  };
  attempt();
  for (const auto& [name, count] : std::map(spy.calls)) {
    // A failed wait leaks on purpose, and has a test of its own.
    if (name.starts_with("clRelease") || name == "clFinish") continue;
    for (const int64_t call : {int64_t{1}, count}) {
      spy.calls.clear();
      spy.fault = {name, call};
      EXPECT_THROW(attempt(), DeviceFailure) << name << ' ' << call;
      const auto made = [&](std::string_view maker) { return spy.calls[maker] - (maker == name); };
      EXPECT_EQ(spy.calls["clReleaseMemObject"], made("clCreateBuffer")) << name;
      EXPECT_EQ(spy.calls["clReleaseKernel"], made("clCreateKernel")) << name;
      EXPECT_EQ(spy.calls["clReleaseContext"], made("clCreateContext")) << name;
    }
  }
}

TEST_F(GpuTest, AFailedRunWritesNothing) {
  const Graph graph = scaling_chain(3, 30);
  const std::vector<Tensor> inputs = random_inputs(graph, 1);
  Spy spy(hardware);
  const opencl::Gpu gpu = open();
  for (const char* name : {"clEnqueueWriteBuffer", "clEnqueueNDRangeKernel", "clFlush",
                           "clEnqueueReadBuffer", "clGetEventInfo", "clFinish"}) {
    Runner runner(plan_for_gpu(graph), gpu);
    spy.fault = {name, spy.calls[name] + 1};
    EXPECT_THROW(runner.run(inputs), DeviceFailure) << name;
    EXPECT_THAT(runner.outputs()[0].floats(), ::testing::Each(0)) << name;
    if (name == std::string_view("clFinish")) {
      EXPECT_THAT([&] { runner.run(inputs); }, ThrowsMessage<DeviceFailure>(HasSubstr("was lost")));
    } else {
      EXPECT_TRUE(computes(runner, graph)) << name;
    }
  }
}

TEST_F(GpuTest, ACommandThatDiesOnTheDeviceIsAnError) {
  hardware.api.clGetEventInfo = [](cl_event, cl_event_info, size_t, void* value, size_t*) {
    *static_cast<cl_int*>(value) = CL_OUT_OF_RESOURCES;
    return CL_SUCCESS;
  };
  const Graph graph = scaling_chain(3);
  EXPECT_THAT([&] { std::ignore = computes(plan_for_gpu(graph), open(), graph); },
              ThrowsMessage<DeviceFailure>(HasSubstr("failed to run a step")));
}

TEST_F(GpuTest, HintsGoToTheExtensionsThatTheDeviceHas) {
  static std::vector<int64_t> passed;
  static opencl::Api real;
  real = hardware.api;
  hardware.api.clCreateContext = [](const cl_context_properties* list, auto... rest) {
    for (; *list != CL_CONTEXT_PLATFORM; ++list) passed.push_back(*list);
    return real.clCreateContext(list, rest...);
  };
  hardware.api.clCreateCommandQueueWithProperties =
      [](cl_context, cl_device_id, const cl_queue_properties* list, cl_int*) -> cl_command_queue {
    for (; *list != CL_QUEUE_PROPERTIES; ++list) passed.push_back(static_cast<int64_t>(*list));
    return nullptr;
  };
  const auto hints = [&](const char* extensions, PerfProfile::Hint hint) {
    hardware.extensions = extensions;
    EXPECT_NE(opencl::Context(hardware, hint).make_queue(false), nullptr);
    return std::exchange(passed, {});
  };
  using enum PerfProfile::Hint;
  EXPECT_THAT(hints(" cl_qcom_perf_hint cl_qcom_priority_hint ", kHigh),
              ElementsAre(0x40C2, 0x40C3, 0x40C9, 0x40CA));
  EXPECT_THAT(hints(" cl_khr_throttle_hints ", kLow), ElementsAre(0x1097, 4));
  EXPECT_THAT(hints(" cl_khr_priority_hints cl_qcom_perf_hint ", kNone), ElementsAre());
  EXPECT_THAT(hints(" cl_qcom_perf_hint_2 ", kHigh), ElementsAre());
}

}  // namespace
}  // namespace edgewise::testing
