#include "session/runtimes.h"

#include "backends/cpu/machine.h"
#include "backends/opencl/device.h"
#include "backends/qnn/device.h"
#include "base/thread_pool.h"

namespace edgewise {

RuntimeList::RuntimeList(std::span<const std::string> names) {
  for (const std::string& given : names) {
    const std::string name = given == "npu" || given == "aip" ? "dsp" : given;
    if (name == "auto") {
      require(names.size() == 1, "the runtime 'auto' makes its own list; give it alone");
      devices = {"gpu", "dsp"};
      has_cpu = is_auto = true;
    } else if (name == kCpu) {
      has_cpu = true;
    } else {
      require(name == "gpu" || name == "dsp", "unknown runtime '{}'; use cpu, gpu, dsp or auto",
              name);
      // The CPU takes every node and cannot fail, so nothing comes after it.
      if (!has_cpu && std::ranges::count(devices, name) == 0) devices.push_back(name);
    }
  }
  if (names.empty()) has_cpu = true;
}

std::vector<std::string> RuntimeList::names() const {
  if (is_auto) return {"auto"};
  std::vector<std::string> list = devices;
  if (has_cpu) list.emplace_back(kCpu);
  return list;
}

std::unique_ptr<Device> open_device(std::string_view runtime, const DeviceOptions& options) {
  return runtime == "gpu" ? opencl::open_device(options) : qnn::open_device(options);
}

bool is_worth_timing(const Device& device) {
  return device.info().runtime == "gpu" || !device.info().emulated;
}

RuntimeTarget target_of(const Device& device) {
  const DeviceInfo& info = device.info();
  return {info.runtime, info.family,
          info.runtime == "gpu" ? opencl::kernel_set() : qnn::kernel_set()};
}

std::string Lineup::to_string() const {
  std::string text;
  for (const Device* device : devices) text += device->info().runtime + ',';
  return has_cpu ? text + "cpu" : text.substr(0, text.size() - 1);
}

std::vector<DeviceInfo> devices() {
  std::string sets;
  for (const cpu::Isa& isa : cpu::all_isas()) {
    if (isa.micro != nullptr) sets += fmt::format(", {}", isa.name);
  }
  std::vector<DeviceInfo> all = {{.runtime = std::string(kCpu),
                                  .name = cpu::processor_name(),
                                  .family = std::string(cpu::find_isa("").name),
                                  .detail = fmt::format("{} CPUs{}", available_cpus(), sets),
                                  .available = true}};
  for (const auto find : {opencl::find_devices, qnn::find_devices}) {
    std::ranges::move(find(), std::back_inserter(all));
  }
  return all;
}

}  // namespace edgewise
