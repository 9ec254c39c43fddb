#include "backends/opencl/driver/hardware.h"

#include <cstdlib>
#include <mutex>

#include "program/device.h"

namespace edgewise::opencl {
namespace {

bool contains(std::string_view text, std::string_view part) {
  const auto same = [](unsigned char a, unsigned char b) {
    return std::tolower(a) == std::tolower(b);
  };
  return !std::ranges::search(text, part, same).empty();
}

std::string family_of(const Hardware& hardware) {
  if (hardware.is_cpu()) return "cpu";
  if (contains(hardware.identity, "Adreno")) return "adreno";
  if (contains(hardware.identity, "Mali") || contains(hardware.identity, "Immortalis"))
    return "mali";
  return "generic";
}

bool has_exact_float16(const Hardware& hardware) {
  constexpr cl_device_info kHalfConfig = 0x1033;  // CL_DEVICE_HALF_FP_CONFIG, of cl_khr_fp16
  constexpr cl_device_fp_config kNeeded = CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN | CL_FP_DENORM;
  cl_device_fp_config config = 0;
  return hardware.has("cl_khr_fp16") &&
         hardware.api.clGetDeviceInfo(hardware.id, kHalfConfig, sizeof config, &config, nullptr) ==
             CL_SUCCESS &&
         (config & kNeeded) == kNeeded;
}

Hardware describe(const Api& api, cl_platform_id platform, cl_device_id id) {
  const auto text = [&](cl_device_info what) {
    return query_list<std::string>(api.clGetDeviceInfo, id, what);
  };
  const auto flag = [&](cl_device_info what) {
    return query<cl_bool>(api.clGetDeviceInfo, id, what) != CL_FALSE;
  };
  Hardware hardware{api, platform, id,
                    query<cl_device_type>(api.clGetDeviceInfo, id, CL_DEVICE_TYPE)};
  const std::string name = text(CL_DEVICE_NAME), version = text(CL_DEVICE_VERSION);
  const std::string driver = text(CL_DRIVER_VERSION);
  hardware.identity = fmt::format("{}; {}; {}; {}", text(CL_DEVICE_VENDOR), name, version, driver);
  hardware.extensions = " " + text(CL_DEVICE_EXTENSIONS) + " ";
  hardware.info = {std::string(kGpu), name, family_of(hardware)};
  hardware.info.emulated = hardware.is_cpu();

  std::string& detail = hardware.info.detail;
  if (version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1")) {
    detail = fmt::format("it has {}, and needs OpenCL 1.2; update its driver", version);
  } else if (!flag(CL_DEVICE_AVAILABLE) || !flag(CL_DEVICE_COMPILER_AVAILABLE)) {
    detail = "its driver says that it is busy, or has no compiler";
  } else {
    auto sides =
        query_list<std::vector<size_t>>(api.clGetDeviceInfo, id, CL_DEVICE_MAX_WORK_ITEM_SIZES);
    sides.resize(2, 1);
    std::ranges::copy(sides, hardware.largest_group.begin());
    if (flag(CL_DEVICE_IMAGE_SUPPORT)) {
      hardware.image_texels = static_cast<int64_t>(
          query<size_t>(api.clGetDeviceInfo, id, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE));
    }
    hardware.exact_float16 = has_exact_float16(hardware);
    const char* float16 = hardware.exact_float16 ? ", float16" : ", float16 storage";
    detail = fmt::format("{}, driver {}{}{}", version, driver,
                         hardware.has("cl_khr_fp16") ? float16 : "",
                         hardware.image_texels > 0 ? ", images" : "");
    hardware.info.available = true;
  }
  return hardware;
}

/// A platform that does not answer has no devices.
template <typename Id, typename Function, typename... Arguments>
std::vector<Id> list_ids(Function function, Arguments... arguments) {
  cl_uint count = 0;
  if (function(arguments..., 0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<Id> ids(count);
  if (function(arguments..., count, ids.data(), nullptr) != CL_SUCCESS) return {};
  return ids;
}

void put_chosen_first(std::vector<Hardware>& found) {
  const char* wanted = std::getenv("EDGEWISE_GPU_DEVICE");
  if (wanted == nullptr || *wanted == 0) return;
  std::string names;
  auto chosen = found.end();
  const bool is_number =
      std::string_view(wanted).find_first_not_of("0123456789") == std::string::npos;
  for (auto each = found.begin(); each != found.end() && chosen == found.end(); ++each) {
    const std::string number = std::to_string(each - found.begin());
    if (is_number ? number == wanted : contains(each->info.name, wanted)) chosen = each;
    names += fmt::format("{}{} ({})", names.empty() ? "" : ", ", number, each->info.name);
  }
  require<DeviceError>(chosen != found.end(),
                       "EDGEWISE_GPU_DEVICE is '{}', but the OpenCL devices are {}", wanted, names);
  std::rotate(found.begin(), chosen, chosen + 1);
}

std::vector<Hardware> hardware_in(const Api& api) {
  std::vector<Hardware> found;
  for (cl_platform_id platform : list_ids<cl_platform_id>(api.clGetPlatformIDs)) {
    for (cl_device_id id :
         list_ids<cl_device_id>(api.clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL)) {
      try {
        found.push_back(describe(api, platform, id));
      } catch (const DeviceFailure& error) {
        found.push_back({.info = {std::string(kGpu), "an OpenCL device", "", error.what()}});
      }
    }
  }
  require<DeviceError>(
      !found.empty(),
      "the OpenCL library finds no device; install the GPU's OpenCL driver, or PoCL to run on "
      "the CPU");
  std::ranges::stable_sort(found, {}, [](const Hardware& each) {
    return std::tuple(!each.info.available, (each.type & CL_DEVICE_TYPE_GPU) == 0, each.is_cpu());
  });
  put_chosen_first(found);
  require<DeviceError>(found[0].info.available, "{}: {}", found[0].info.name, found[0].info.detail);
  return found;
}

}  // namespace

bool Hardware::has(std::string_view extension) const {
  return extensions.find(fmt::format(" {} ", extension)) != std::string::npos;
}

std::vector<Hardware> find_hardware() {
  require_driver();
  // Drivers start up on their first call, and some cannot do that on two threads at once.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const std::vector<std::string> paths = library_paths();
  std::string reason;
  for (const std::string& path : paths) {
    try {
      if (const std::unique_ptr<Api> api = load_library(path)) return hardware_in(*api);
    } catch (const Error& error) {
      if (reason.empty()) reason = error.what();
    }
  }
  require<DeviceError>(reason.empty(), "{}", reason);
  require<DeviceError>(paths.size() > 1, "EDGEWISE_OPENCL_LIBRARY is '{}', which cannot be loaded",
                       paths[0]);
  fail<DeviceError>(
      "there is no OpenCL library; install the GPU's OpenCL driver, or name it in "
      "EDGEWISE_OPENCL_LIBRARY");
}

}  // namespace edgewise::opencl
