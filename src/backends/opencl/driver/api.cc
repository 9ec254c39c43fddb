#include "backends/opencl/driver/api.h"

#include <cstdlib>
#include <mutex>

#include "backends/opencl/family.h"
#include "base/platform/shared_library.h"
#include "base/platform/system.h"
#include "program/device.h"

namespace edgewise::opencl {
namespace {

std::atomic<bool> driver_alive = true;

/// Exit handlers run last to first, so this one runs before those of the driver that was loaded.
void watch_process() {
  static std::once_flag once;
  const auto abandon = [] { driver_alive = false; };
  std::call_once(once, [&] {
    platform::call_in_forked_children(abandon);
    std::atexit(abandon);
  });
}

std::string_view meaning_of(cl_int status) {
  switch (status) {
    case CL_DEVICE_NOT_AVAILABLE:
      return ", the device is not available";
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_INVALID_BUFFER_SIZE:
      return ", the device is out of memory";
    case CL_OUT_OF_RESOURCES:
      return ", the device is out of resources";
    case CL_OUT_OF_HOST_MEMORY:
      return ", the host is out of memory";
    default:
      return "";
  }
}

}  // namespace

std::vector<std::string> library_paths() {
  const char* chosen = std::getenv("EDGEWISE_OPENCL_LIBRARY");
  if (chosen != nullptr && *chosen != 0) return {chosen};
  if (platform::kIsWindows) return {"OpenCL.dll"};
  if (platform::kIsApple) return {"/System/Library/Frameworks/OpenCL.framework/OpenCL"};
  std::vector<std::string> paths = {"libOpenCL.so.1"};
  const std::string_view lib = sizeof(void*) == 8 ? "lib64" : "lib";
  for (const char* name : {"libOpenCL.so", "libOpenCL-pixel.so", "libOpenCL-car.so",
                           "libGLES_mali.so", "libmali.so", "libPVROCL.so"}) {
    paths.emplace_back(name);
    for (const char* root : {"/vendor", "/system/vendor", "/system"}) {
      paths.push_back(fmt::format("{}/{}/{}", root, lib, name));
      paths.push_back(fmt::format("{}/{}/egl/{}", root, lib, name));
    }
  }
  return paths;
}

std::unique_ptr<Api> load_library(const std::string& path) {
  const platform::SharedLibrary library(path);
  if (!library) {
    std::error_code ignored;
    require<DeviceError>(!std::filesystem::exists(path, ignored), "{}", library.error());
    return nullptr;
  }
  // Google's phones hand out the functions themselves, once they are asked to.
  const auto enable = library.find<void (*)()>("enableOpenCL");
  const auto load = library.find<void* (*)(const char*)>("loadOpenCLPointer");
  if (enable != nullptr) enable();
  const auto find = [&]<typename Function>(Function& function, const char* name) {
    function =
        load != nullptr ? reinterpret_cast<Function>(load(name)) : library.find<Function>(name);
    return function != nullptr;
  };
  auto api = std::make_unique<Api>();
#define EDGEWISE_FIND(name) \
  require<DeviceError>(find(api->name, #name), "{} lacks {}, which OpenCL 1.2 has", path, #name);
  EDGEWISE_OPENCL_FUNCTIONS(EDGEWISE_FIND)
#undef EDGEWISE_FIND
  find(api->clCreateCommandQueueWithProperties, "clCreateCommandQueueWithProperties");

  cl_uint platforms = 0;
  api->clGetPlatformIDs(0, nullptr, &platforms);  // Makes a loader load its drivers.
  if (platforms > 0) watch_process();
  return api;
}

bool is_driver_alive() { return driver_alive; }

void require_driver() {
  if (is_driver_alive()) return;
  fail_on_device(
      "OpenCL cannot be used in a process that was forked after it was loaded, or that is exiting; "
      "start workers with 'spawn'");
}

void fail_on_device(const std::string& message) { throw DeviceFailure(kGpu, message); }

void check(cl_int status, std::string_view action) {
  if (status == CL_SUCCESS) return;
  fail_on_device(
      fmt::format("OpenCL failed to {} (error {}{})", action, status, meaning_of(status)));
}

}  // namespace edgewise::opencl
