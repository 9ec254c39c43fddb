#include "edgewise/devices.h"

#include "console.h"
#include "edgewise/report.h"
#include "flags.h"

namespace edgewise::cli {
namespace {

struct DevicesCommand {
  std::string device;
  bool json = false;
};

void define(CLI::App& app, DevicesCommand& command) {
  app.description("List the processors that were found, and why the others were not");
  app.footer("Examples:\n  edgewise devices\n  edgewise devices --device adb://");
  add_device_flag(app, command.device);
}

void execute(const DevicesCommand& command) {
  const std::vector<DeviceInfo> found = Connection(command.device)->devices();
  Json list = Json::array();
  for (const auto& [runtime, name, family, detail, available, emulated] : found) {
    if (command.json) {
      list.push_back({{"runtime", runtime},
                      {"name", name},
                      {"family", family},
                      {"detail", detail},
                      {"available", available},
                      {"emulated", emulated}});
    } else if (available) {
      fmt::print("{}  {} ({}{})\n     {}\n", runtime, without_controls(name), family,
                 emulated ? ", emulated" : "", without_controls(detail));
    } else {
      fmt::print("{}  {}not available\n     {}\n", runtime,
                 name.empty() ? "" : without_controls(name) + ": ", without_controls(detail));
    }
  }
  if (command.json) print_json({{"devices", list}});
}

}  // namespace

CLI::App& add_devices(CLI::App& parent) { return add_command<DevicesCommand>(parent, "devices"); }

}  // namespace edgewise::cli
