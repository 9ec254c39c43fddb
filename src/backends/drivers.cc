#include "backends/cpu/isa.h"
#include "backends/registry.h"
#include "base/cores.h"

namespace edgewise {

#define RUNTIME(folder) \
  namespace folder {    \
  Driver driver();      \
  }
EDGEWISE_RUNTIMES
#undef RUNTIME

std::span<const Driver> drivers() {
#define RUNTIME(folder) folder::driver(),
  static const std::array all = {EDGEWISE_RUNTIMES};
#undef RUNTIME
  return all;
}

const Driver& find_driver(std::string_view name) {
  std::string known;
  for (const Driver& driver : drivers()) {
    if (driver.name == name || std::ranges::count(driver.aliases, name) > 0) return driver;
    known.append(", ") += driver.name;
  }
  fail("unknown runtime '{}'; use cpu{} or auto", name, known);
}

std::unique_ptr<Device> open_device(const Driver& driver, const DeviceOptions& options) {
  try {
    return driver.open(options);
  } catch (const std::runtime_error& error) {
    throw DeviceError(error.what());
  }
}

std::vector<DeviceInfo> find_devices(const Driver& driver) {
  std::vector<DeviceInfo> one(1);
  try {
    if (driver.list != nullptr) return driver.list();
    one[0] = driver.open({})->info();
  } catch (const std::runtime_error& error) {
    one[0].runtime = driver.name;
    one[0].detail = error.what();
  }
  return one;
}

RuntimeList::RuntimeList(std::span<const std::string> names) : has_cpu(names.empty()) {
  for (const std::string& name : names) {
    if (name == "auto") {
      require(names.size() == 1, "the runtime 'auto' makes its own list; give it alone");
      for (const Driver& driver : edgewise::drivers()) drivers.push_back(&driver);
      has_cpu = is_auto = true;
    } else if (name == kCpu) {
      has_cpu = true;
    } else {
      const Driver* driver = &find_driver(name);
      // The CPU takes every node and cannot fail, so nothing comes after it.
      if (!has_cpu && std::ranges::count(drivers, driver) == 0) drivers.push_back(driver);
    }
  }
}

std::vector<std::string> RuntimeList::names() const {
  if (is_auto) return {"auto"};
  std::vector<std::string> list;
  list.reserve(drivers.size() + 1);
  for (const Driver* driver : drivers) list.emplace_back(driver->name);
  if (has_cpu) list.emplace_back(kCpu);
  return list;
}

std::vector<std::string> runtime_names() {
  std::vector<std::string> names = {std::string(kCpu)};
  for (const Driver& driver : drivers()) names.emplace_back(driver.name);
  return names;
}

std::vector<DeviceInfo> devices() {
  std::string sets;
  for (const cpu::Isa& isa : cpu::all_isas()) {
    if (isa.micro != nullptr) sets.append(", ") += isa.name;
  }
  std::vector<DeviceInfo> all = {{.runtime = std::string(kCpu),
                                  .name = cpu::processor_name(),
                                  .family = std::string(cpu::find_isa("").name),
                                  .detail = fmt::format("{} CPUs{}", available_cpus(), sets),
                                  .available = true}};
  for (const Driver& driver : drivers()) {
    std::ranges::move(find_devices(driver), std::back_inserter(all));
  }
  return all;
}

}  // namespace edgewise
