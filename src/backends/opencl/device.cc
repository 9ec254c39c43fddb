// The runtime "gpu" as a session sees it. It needs no planner.
#include "backends/opencl/gpu.h"

namespace edgewise::opencl {
namespace {

std::unique_ptr<Device> open_first(const DeviceOptions& options) {
  return std::make_unique<Gpu>(find_hardware()[0], options);
}

std::vector<DeviceInfo> list_devices() {
  const std::vector<Hardware> found = find_hardware();
  std::vector<DeviceInfo> infos(found.size());
  std::ranges::transform(found, infos.begin(), &Hardware::info);
  return infos;
}

}  // namespace

Driver driver() {
  return {.name = kGpu,
          .open = open_first,
          .list = list_devices,
          .kernel_set = 2,
          .family_option = &CompileOptions::gpu,
          .family_flag = "--gpu",
          .runs_any_family = true,
          .times_emulators = true,
          .runs_open_sizes = true};
}

}  // namespace edgewise::opencl
