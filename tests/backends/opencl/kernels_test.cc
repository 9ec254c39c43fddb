// Every kernel against the reference, on the cases of the CPU's kernels and a few more.
#include <set>

#include "backends/gpus/lone_steps.h"
#include "backends/opencl/backend.h"
#include "backends/opencl/gpu_test.h"

namespace edgewise::testing {
namespace {

using opencl::GpuBackend;

/// Building a kernel takes PoCL most of a second, so not every combination is tested.
bool is_worth_building(const opencl::Family& family, const opencl::Launch& launch) {
  const auto has = [&](std::string_view text) {
    return launch.defines.find(text) != std::string::npos;
  };
  const bool plain = has("ACTIVATION Clip") || !has("ACTIVATION");
  // The other GPUs differ from Adreno only in their tiles.
  const bool leads = family.serial || family.name == "adreno";
  if (launch.function == "gemm") {
    const opencl::Tile tile = family.tiles[0];
    const bool usual =
        leads && has(fmt::format("LANES {}\n#define ROWS {}", tile.lanes, tile.rows));
    return sweeps_gpu() ? plain || (usual && has("Silu")) : plain && usual;
  }
  if (!leads) return false;
  if (launch.function == "elementwise") {
    return sweeps_gpu() || plain ||
           (family.serial && (has("Gelu\n") || has("Silu") || has("Hard")));
  }
  const bool unrolled = launch.function == "depthwise";
  return plain && (sweeps_gpu() || !unrolled || has("TAPS 3\n#define STRIDE 1") ||
                   has("TAPS 5\n#define STRIDE 2"));
}

class GpuKernelTest : public GpuTest, public ::testing::WithParamInterface<Family> {};

TEST_P(GpuKernelTest, MatchesTheReference) {
  Dice dice(1);
  int64_t checked = 0;
  for (const Case& node : GetParam().make(dice)) {
    const Tensor expected = node.op.evaluate(node.inputs)[0];
    for (const opencl::Family& family : opencl::families()) {
      const GpuBackend backend(family);
      for (const Candidate& candidate : backend.candidates(request_for(node))) {
        if (!std::ranges::all_of(launches_for(backend.kernels(), candidate.step),
                                 std::bind_front(is_worth_building, std::cref(family)))) {
          continue;
        }
        for (const Step& step :
             {candidate.step, with_other_layouts(candidate.step, node, backend, dice)}) {
          try {
            require_close(node, run_alone(shared_gpu(), backend, node, step, opencl::kMostLanes),
                          expected);
            ++checked;
          } catch (const std::runtime_error& error) {
            FAIL() << family.name << ": " << error.what() << '\n' << listing({.steps = {step}});
          }
        }
      }
    }
  }
  EXPECT_GT(checked, 0);
}

INSTANTIATE_TEST_SUITE_P(Cases, GpuKernelTest, ::testing::ValuesIn(gpu_families()),
                         [](const auto& each) { return std::string(each.param.name); });

TEST(GpuBackendTest, SomeCaseReachesEveryKernel) {
  std::vector<Request> requests;
  for (const Family& cases : gpu_families()) {
    Dice dice(1);
    for (const Case& node : cases.make(dice)) requests.push_back(request_for(node));
  }
  for (const opencl::Family& family : opencl::families()) {
    const GpuBackend backend(family);
    std::set<std::string> reached;
    for (const Request& request : requests) {
      for (const Candidate& each : backend.candidates(request)) reached.insert(each.step.kernel);
    }
    for (const opencl::Kernel& kernel : backend.kernels()) {
      EXPECT_TRUE(reached.contains(kernel.name)) << family.name << ' ' << kernel.name;
    }
  }
}

}  // namespace
}  // namespace edgewise::testing
