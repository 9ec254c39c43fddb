#include "backends/cuda/driver/api.h"

#include <cstdlib>

#include "base/platform/shared_library.h"
#include "program/device.h"

namespace edgewise::cuda {
namespace {

/// The one that `variable` names, or else the first of `paths` that loads.
platform::SharedLibrary open_library(std::string_view what, std::string_view cure,
                                     const char* variable, std::vector<std::string> paths) {
  const char* chosen = std::getenv(variable);
  if (chosen != nullptr && *chosen != 0) paths = {chosen};
  std::string reason;
  for (const std::string& path : paths) {
    platform::SharedLibrary library(path);
    if (library) return library;
    if (reason.empty()) reason = library.error();
  }
  fail_on_device(fmt::format("{} cannot be loaded ({}); {}, or set {} to its path", what, reason,
                             cure, variable));
}

template <typename Function>
void find_function(const platform::SharedLibrary& library, const char* name, Function& function) {
  function = library.find<Function>(name);
  if (function != nullptr) return;
  fail_on_device(fmt::format("NVIDIA's library lacks {}; install CUDA 11.4 or later", name));
}

/// As Linux and Windows name them, the latest first.
std::vector<std::string> compiler_paths(int major) {
  std::vector<std::string> paths;
  for (major = std::max(major, 11); major >= 11; --major) {
    const std::string name =
        major == 11 ? "libnvrtc.so.11.2" : fmt::format("libnvrtc.so.{}", major);
    paths.push_back(name);
    paths.push_back("/usr/local/cuda/lib64/" + name);
    paths.push_back(fmt::format("nvrtc64_{}{}_0.dll", major, major == 11 ? 2 : 0));
  }
  return paths;
}

}  // namespace

#define EDGEWISE_FIND(name, ...) find_function(library, #name, name);

Api::Api() {
  const platform::SharedLibrary library = open_library(
      "NVIDIA's driver", "install it", "EDGEWISE_CUDA_LIBRARY", {"libcuda.so.1", "nvcuda.dll"});
  EDGEWISE_CUDA_FUNCTIONS(EDGEWISE_FIND)
}

CompilerApi::CompilerApi(int major) {
  const platform::SharedLibrary library =
      open_library("NVIDIA's compiler NVRTC", "install the CUDA toolkit", "EDGEWISE_NVRTC_LIBRARY",
                   compiler_paths(major));
  EDGEWISE_NVRTC_FUNCTIONS(EDGEWISE_FIND)
}

#undef EDGEWISE_FIND

void Api::check(Status status, std::string_view action) const {
  if (status == 0) return;
  const char* meaning = nullptr;
  cuGetErrorString(status, &meaning);
  fail_on_device(fmt::format("CUDA failed to {} (error {}, {})", action, status,
                             meaning != nullptr ? meaning : "unknown"));
}

void fail_on_device(const std::string& message) { throw DeviceFailure(kCuda, message); }

}  // namespace edgewise::cuda
