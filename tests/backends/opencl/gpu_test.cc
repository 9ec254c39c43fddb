#include "backends/opencl/gpu_test.h"

#include <unistd.h>

#include <cstdlib>

#include "backends/registry.h"
#include "plan/runtime.h"
#include "support/programs.h"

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

Spy::Spy(opencl::Hardware& hardware) : real(hardware.api) {
  spy = this;
#define EDGEWISE_INTERCEPT(name) intercept<&opencl::Api::name>(hardware.api.name, #name);
  EDGEWISE_OPENCL_FUNCTIONS(EDGEWISE_INTERCEPT)
#undef EDGEWISE_INTERCEPT
}

Spy::~Spy() { spy = nullptr; }

}  // namespace edgewise::testing
