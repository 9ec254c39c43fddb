#include "backends/registry.h"

#include <gmock/gmock.h>

#include "exec/executor.h"
#include "plan/runtime.h"
#include "support/interpret.h"
#include "support/programs.h"
#include "support/random_graph.h"

namespace edgewise::example {
Driver driver();
std::unique_ptr<Runtime> make_runtime(std::string_view family, const Device* device);
}  // namespace edgewise::example

namespace edgewise::testing {
namespace {

using ::testing::ElementsAre;

std::vector<std::string> shortest(const std::vector<std::string>& names) {
  return RuntimeList(names).names();
}

TEST(Registry, ShortensLists) {
  EXPECT_THAT(shortest({}), ElementsAre("cpu"));
  EXPECT_THAT(shortest({"npu", "aip", "cpu", "gpu"}), ElementsAre("dsp", "cpu"));
  EXPECT_THAT(shortest({"auto"}), ElementsAre("auto"));
  EXPECT_THROW(shortest({"auto", "cpu"}), Error);
}

TEST(Registry, HasBothHalvesOfEachRuntime) {
  ASSERT_EQ(runtime_names().size(), drivers().size() + 1);
  for (const Driver& driver : drivers()) {
    const RuntimeTarget target = make_runtime(driver.name, "", nullptr)->target();
    EXPECT_EQ(target.runtime, driver.name);
    EXPECT_EQ(target.kernel_set, driver.kernel_set);
    EXPECT_EQ(&find_driver(driver.name), &driver);
  }
}

TEST(Registry, SaysWhyADeviceIsAbsent) {
  const Driver absent{"absent", [](const DeviceOptions&) -> std::unique_ptr<Device> {
                        throw DeviceFailure("absent", "it is unplugged");
                      }};
  EXPECT_THROW(open_device(absent, {}), DeviceError);
  EXPECT_EQ(find_devices(absent).at(0).detail, "it is unplugged");
  EXPECT_TRUE(find_devices(example::driver()).at(0).available);
}

TEST(NodeRuntime, SharesRandomGraphsWithTheCpu) {
  const std::unique_ptr<Device> device = open_device(example::driver(), {});
  const std::unique_ptr<const Runtime> runtime = example::make_runtime("", nullptr);
  ThreadPool pool(1);
  int64_t taken = 0;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const Graph graph = optimized(random_graph(seed));
    const Plan plan = make_plan(graph, std::array{runtime.get()}, portable_backend(), true);
    taken += std::ranges::count(plan.program.steps, "example", &Step::runtime);
    const std::vector<Tensor> inputs = random_inputs(graph, seed);
    std::vector<const void*> from(inputs.size());
    std::ranges::transform(inputs, from.begin(), &Tensor::storage);
    std::vector<Tensor> outputs;
    std::vector<void*> to;
    to.reserve(plan.program.outputs.size());
    for (const TensorInfo& info : plan.program.outputs) {
      to.push_back(outputs.emplace_back(type_of(info)).ref().data);
    }
    Executor(with_packed_weights(plan), portable_backend(), pool,
             std::array<const Device*, 1>{device.get()})
        .run(from, to);
    EXPECT_TRUE(all_close(outputs, interpret(graph, inputs))) << "seed " << seed;
  }
  EXPECT_GT(taken, 0);
}

}  // namespace
}  // namespace edgewise::testing
