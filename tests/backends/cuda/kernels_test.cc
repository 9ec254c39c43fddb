// Kernels against the reference, and through NVIDIA's own compiler.
#include <set>

#include "backends/cuda/commands.h"
#include "backends/cuda/cuda_test.h"
#include "backends/cuda/driver/compiler.h"
#include "backends/gpus/lone_steps.h"
#include "ops/convolution.h"
#include "ops/matmul.h"
#include "ops/rows.h"

namespace edgewise::testing {
namespace {

using cuda::CudaBackend;

Case attention_case(Dice& dice, int64_t queries, int64_t keys, int64_t depth, int64_t width) {
  return {ops::Attention{1 / std::sqrt(depth)},
          {floats(dice, {2, queries, depth}, 3), floats(dice, {2, keys, depth}),
           floats(dice, {2, keys, width}), floats(dice, {2, queries, keys})}};
}

/// The other families seldom have whole chunks, large heads or a depth that is worth splitting.
Cases whole_chunks(Dice& dice) {
  Cases cases = {weighted_case(dice, 131, {1, 136, 72}),
                 weighted_case(dice, 3, {1, 67, 1000}),
                 weighted_case(dice, 2, {2, 24, 16}, {9, 11}, Window(2, {3, 2, 2, 1, 2})),
                 weighted_case(dice, 1, {1, 70, 64}, {5, 7}, Window(2, {3, 1, 1, 1, 1})),
                 {Op::kMatMul, {floats(dice, {2, 33, 264}, 0.06), floats(dice, {2, 264, 40})}}};
  cases[1].inputs.push_back(floats(dice, {3, 67}));
  cases[1].fuse({Op::kSilu, 1});
  for (const int64_t taps : {3, 5, 7}) {
    for (const int64_t stride : {1, 2}) {
      const Window window(2, {taps, stride, 1, taps / 2, taps / 2});
      cases.push_back(weighted_case(dice, 2, {24, 1, 1}, {5, 10 + taps}, window));
      cases.push_back(cases.back());
      cases.back().inputs.push_back(
          floats(dice, cases.back().op.evaluate(cases.back().inputs)[0].shape()));
      cases.back().fuse({Op::kClip, 0, 0.5});
    }
  }
  for (const int64_t head : {32, 40, 64, 96, 128})
    cases.push_back(attention_case(dice, 70, 133, head, head - 8));
  return cases;
}

std::vector<Family> cuda_families() {
  std::vector<Family> families = gpu_families();
  std::erase_if(families, [](const Family& family) { return family.name == "Custom"; });
  families.push_back({"WholeChunks", whole_chunks});
  return families;
}

/// A case with tails for each of the main kernels, by its name.
std::vector<std::pair<std::string, Case>> few_cases() {
  Dice dice(1);
  const Window same(2, {3, 1, 1, 1, 1});
  return {
      {"linear_32x64_split", weighted_case(dice, 35, {1, 67, 328})},
      {"conv_128x128", weighted_case(dice, 2, {1, 131, 8}, {9, 9}, same)},
      {"depthwise", weighted_case(dice, 2, {16, 1, 1}, {3, 7}, same)},
      {"attention", attention_case(dice, 67, 70, 24, 19)},
      {"layer_norm",
       {ops::LayerNorm{1e-5}, {floats(dice, {9, 300}), floats(dice, {300}), floats(dice, {300})}}}};
}

Step step_for(const Case& node, const std::string& kernel) {
  for (const Candidate& candidate : CudaBackend().candidates(request_for(node))) {
    if (candidate.step.kernel == kernel) return candidate.step;
  }
  fail("'{}' does not take its case", kernel);
}

/// Each candidate in its own layouts and in others. An activation is the same code in every GEMM,
/// so all but the usual one meet only the tile with the most registers, and a split.
std::vector<Step> steps_for(const Case& node, Dice& dice) {
  const CudaBackend backend;
  std::vector<Step> steps;
  const bool is_plain =
      !node.op.as<ops::Convolution>() || gpus::or_identity(node.op.activation()).kind == Op::kClip;
  for (const Candidate& candidate : backend.candidates(request_for(node))) {
    const std::string& kernel = candidate.step.kernel;
    const bool is_usual = is_plain || node.op.activation().kind == Op::kSilu;
    if (!is_plain && kernel != "depthwise" && kernel != "linear_128x128" &&
        !(is_usual && kernel.ends_with("32x64_split")))
      continue;
    steps.push_back(candidate.step);
    if (is_usual) steps.push_back(with_other_layouts(candidate.step, node, backend, dice));
  }
  return steps;
}

/// With inputs that float16 holds exactly, where it can, and a tolerance for rounding the result.
Case in_float16(Case node) {
  for (Tensor& input : node.inputs) {
    if (input.dtype() != DType::kFloat32) continue;
    const Layout layout = input.layout();
    const Tensor stored =
        input.restrided({layout.end_position()}, Layout::identity(layout.end_position())).copy();
    for (float& value : std::span(stored.data<float>(), stored.count())) {
      if (std::abs(value) <= kLargestHalf) value = float16_value(float16_bits(value));
    }
    input = stored.restrided(input.shape(), layout);
  }
  node.tolerance = std::max(node.tolerance, 1e-3);
  node.floor = std::max(node.floor, kSmallestNormalHalf);
  return node;
}

void expect_right(const Device& device, const Case& node, std::span<const Step> steps) {
  const Tensor expected = node.op.evaluate(node.inputs)[0];
  for (const Step& step : steps) {
    try {
      require_close(node, run_alone(device, CudaBackend(), node, step, 0), expected);
    } catch (const std::runtime_error& error) {
      ADD_FAILURE() << error.what() << '\n' << listing({.steps = {step}});
    }
  }
}

TEST(CudaKernels, AFewMatchTheReference) {
  const std::unique_ptr<Device> device = open_cuda(GpuPrecision::kFloat16);
  for (const auto& [kernel, node] : few_cases())
    expect_right(*device, in_float16(node), std::array{step_for(node, kernel)});
}

class CudaSweep : public ::testing::TestWithParam<Family> {};

TEST_P(CudaSweep, MatchesTheReference) {
  if (!sweeps_gpu()) GTEST_SKIP() << kOnlyInSweep;
  const std::unique_ptr<Device> narrow = open_cuda(GpuPrecision::kFloat16),
                                wide = open_cuda(GpuPrecision::kFloat32);
  Dice dice(1);
  size_t checked = 0;
  for (Case& node : GetParam().make(dice)) {
    if (node.op.activation().kind == Op::kTan)
      node.tolerance = 1e-3;  // Its poles magnify a sum's rounding.
    const std::vector<Step> steps = steps_for(node, dice);
    expect_right(*wide, node, steps);
    expect_right(*narrow, in_float16(node), steps);
    checked += steps.size();
  }
  EXPECT_GT(checked, 0);
}

INSTANTIATE_TEST_SUITE_P(Cases, CudaSweep, ::testing::ValuesIn(cuda_families()),
                         [](const auto& each) { return std::string(each.param.name); });

std::vector<Step> swept_steps() {
  std::vector<Step> steps;
  for (const Family& family : cuda_families()) {
    Dice dice(1);
    for (const Case& node : family.make(dice))
      std::ranges::move(steps_for(node, dice), std::back_inserter(steps));
  }
  return steps;
}

TEST(CudaKernels, TheSweepReachesEveryOne) {
  if (!sweeps_gpu()) GTEST_SKIP() << kOnlyInSweep;
  std::set<std::string> reached;
  for (const Step& step : swept_steps()) reached.insert(step.kernel);
  for (const cuda::Kernel& kernel : cuda::kernels())
    EXPECT_TRUE(reached.contains(kernel.name)) << kernel.name;
}

/// The one that scripts/setup installs, or on hardware the machine's own.
cuda::Compiler real_compiler() {
  constexpr int kLatestMajor = 13;
  if (has_cuda_hardware()) return cuda::Compiler(kLatestMajor);
  for (const auto& python : std::filesystem::directory_iterator(TOOLS "/lib")) {
    const Setting nvrtc("EDGEWISE_NVRTC_LIBRARY",
                        python.path() / "site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12");
    return cuda::Compiler(kLatestMajor);
  }
  fail("there is no Python in {}; run scripts/setup", TOOLS);
}

/// Each function with its source. For a GEMM, they are those for all ways to read its factors.
void add_sources(const Step& step, bool float16, bool all_ways,
                 std::map<std::string, cuda::Launch>& sources) {
  for (cuda::Launch& launch : gpus::launches_in(cuda::kernels(), step)) {
    const std::string defines = launch.defines;
    const bool varies = all_ways && launch.function() == "gemm" && defines.ends_with("Clip\n");
    for (int way = 0; way < (varies ? 4 : 1); ++way) {
      if (varies) {
        launch.defines = defines.substr(0, defines.find("#define WHOLE_X"));
        launch.define("WHOLE_X", way % 2 == 1);
        launch.define("WHOLE_W", way / 2 == 1);
        launch.define_activation({});
      }
      sources.emplace(source_of({&step, 1}, launch, gpus::Storage(float16)), launch);
    }
  }
}

TEST(CudaKernels, CompileWithoutSpills) {
  std::map<std::string, cuda::Launch> sources;
  for (const auto& [kernel, node] : few_cases())
    add_sources(step_for(node, kernel), true, false, sources);
  for (const Step& step : sweeps_gpu() ? swept_steps() : std::vector<Step>()) {
    for (const bool float16 : {true, false}) add_sources(step, float16, true, sources);
  }
  const cuda::Compiler compiler = real_compiler();
  for (const auto& [source, launch] : sources) {
    for (const int capability : {87, 90}) {
      const auto [cubin, log] =
          compiler.compile(source, std::string(launch.function()), capability);
      EXPECT_TRUE(cubin.starts_with("\177ELF"));
      const std::string what = fmt::format("{} for sm_{}\n{}", launch.function(), capability,
                                           source.substr(0, source.find("//")));
      EXPECT_THAT(log, ::testing::HasSubstr(" 0 bytes spill stores")) << what;
      EXPECT_THAT(log, ::testing::Not(::testing::ContainsRegex("[1-9][0-9]* bytes spill"))) << what;
    }
  }
  fmt::print("{} compiled {} kernels\n", compiler.version(), sources.size());
}

}  // namespace
}  // namespace edgewise::testing
