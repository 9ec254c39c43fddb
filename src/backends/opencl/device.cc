#include "backends/opencl/device.h"

#include "backends/opencl/gpu.h"

namespace edgewise::opencl {

std::vector<DeviceInfo> find_devices() {
  try {
    const std::vector<Hardware> found = find_hardware();
    std::vector<DeviceInfo> infos(found.size());
    std::ranges::transform(found, infos.begin(), &Hardware::info);
    return infos;
  } catch (const Error& error) {
    return {{.runtime = std::string(kGpu), .detail = error.what()}};
  }
}

std::unique_ptr<Device> open_device(const DeviceOptions& options) {
  try {
    return std::make_unique<Gpu>(find_hardware()[0], options);
  } catch (const DeviceFailure& error) {
    fail("{}", error.what());
  }
}

int64_t kernel_set() { return 2; }

}  // namespace edgewise::opencl
