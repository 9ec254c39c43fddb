#include "backends/opencl/gpu_test.h"

#include <unistd.h>

#include <cstdlib>

#include "backends/registry.h"
#include "graph/builder.h"
#include "plan/runtime.h"
#include "support/interpret.h"
#include "support/programs.h"
#include "support/random_graph.h"

namespace edgewise::testing {
namespace {

/// Keeps PoCL out of the user's cache folder, and lets the processes of the tests share its work.
class PoclCache : public ::testing::Environment {
  void SetUp() override {
    const std::string name = fmt::format("edgewise-pocl-{}", getuid());
    setenv("POCL_CACHE_DIR", (std::filesystem::temp_directory_path() / name).c_str(), 0);
  }
};
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const auto* const pocl_cache = ::testing::AddGlobalTestEnvironment(new PoclCache);

Spy* spy = nullptr;

template <auto Member, typename Result, typename... Arguments>
void intercept(Result (*&function)(Arguments...), std::string_view its_name) {
  static std::string_view name;
  name = its_name;
  function = [](Arguments... arguments) -> Result {
    if (std::pair(name, ++spy->calls[name]) != spy->fault) return (spy->real.*Member)(arguments...);
    if constexpr (std::is_pointer_v<Result>) {
      cl_int* status = std::get<sizeof...(Arguments) - 1>(std::tuple(arguments...));
      if (status != nullptr) *status = CL_OUT_OF_RESOURCES;
      return nullptr;
    } else {
      return CL_OUT_OF_RESOURCES;
    }
  };
}

}  // namespace

bool sweeps_gpu() { return std::getenv("EDGEWISE_GPU_SWEEP") != nullptr; }

void GpuTest::SetUp() {
  const DeviceInfo info = find_devices(find_driver("gpu"))[0];
  if (!info.available) GTEST_SKIP() << info.detail << "; see `.ci/full run` and `.ci/full gpu`";
  hardware = opencl::find_hardware()[0];
}

const opencl::Gpu& GpuTest::shared_gpu() {
  // A kernel that gave way to its twin without images would otherwise pass for tested.
  const auto check = [](std::string_view notice) {
    EXPECT_THAT(std::string(notice), ::testing::Not(::testing::HasSubstr("images")));
  };
  static const opencl::Gpu gpu(opencl::find_hardware()[0],
                               {.gpu_precision = GpuPrecision::kFloat32, .notify = check});
  return gpu;
}

opencl::Gpu GpuTest::open(GpuPrecision precision, const std::filesystem::path& cache_folder) {
  return {hardware,
          {.gpu_precision = precision,
           .cache_folder = cache_folder,
           .notify = [this](std::string_view text) { notices.emplace_back(text); }}};
}

Program plan_for_gpu(const Graph& graph, std::string_view family, const PlanOptions& options,
                     const Device* device) {
  const std::unique_ptr<Runtime> runtime = make_runtime("gpu", family, device);
  const std::array<const Runtime*, 1> runtimes = {runtime.get()};
  return with_packed_weights(make_plan(graph, runtimes, portable_backend(), false, options));
}

Runner::Runner(const Program& program, const Device& device)
    : executor_(program, portable_backend(), pool_, std::array{&device}),
      from_(program.inputs.size()) {
  to_.reserve(program.outputs.size());
  for (const TensorInfo& info : program.outputs) {
    to_.push_back(outputs_.emplace_back(type_of(info)).ref().data);
  }
}

const std::vector<Tensor>& Runner::run(std::span<const Tensor> inputs,
                                       std::span<double> milliseconds) {
  std::ranges::transform(inputs, from_.begin(), &Tensor::storage);
  executor_.run(from_, to_, milliseconds);
  return outputs_;
}

::testing::AssertionResult computes(Runner& runner, const Graph& graph, double tolerance) {
  const std::vector<Tensor> inputs = random_inputs(graph, 1);
  return all_close(runner.run(inputs), interpret(graph, inputs), tolerance)
         << '\n'
         << listing(runner.executor().program());
}

::testing::AssertionResult computes(const Program& program, const Device& device,
                                    const Graph& graph) {
  Runner runner(program, device);
  return computes(runner, graph);
}

Graph scaling_chain(double factor, int depth, int64_t rows) {
  Graph graph;
  Builder b(graph);
  ValueId x = graph.add_input("x", {DType::kFloat32, {rows, 37}});
  for (int i = 0; i < depth; ++i) x = b.with_scalar(Op::kMul, x, factor);
  graph.outputs = {{"y", x}};
  return graph;
}

Spy::Spy(opencl::Hardware& hardware) : real(hardware.api) {
  spy = this;
#define EDGEWISE_INTERCEPT(name) intercept<&opencl::Api::name>(hardware.api.name, #name);
  EDGEWISE_OPENCL_FUNCTIONS(EDGEWISE_INTERCEPT)
#undef EDGEWISE_INTERCEPT
}

Spy::~Spy() { spy = nullptr; }

}  // namespace edgewise::testing
