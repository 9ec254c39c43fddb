#include "device.h"

#include <fmt/core.h>

namespace edgewise::python {

DeviceArgument::DeviceArgument(const nb::dict& arguments) {
  const nb::object device = arguments["device"];
  if (device.is_none()) return;
  address_ = to_text(device, "device");
  if (address_.empty()) reject(device, "device", "an address or None");
  options_.on_notice = print_notice;
  options_.on_progress = [shown = -1](std::string_view stage, double share) mutable {
    const int quarters = static_cast<int>(4 * share);
    if (std::exchange(shown, quarters == 4 ? -1 : quarters) != quarters)
      print_notice(fmt::format("{}: {:.0f}%", stage, 100 * share));
  };
  // Where pip puts a wheel's data: in the environment, or with --user in the user's own folder.
  for (const nb::object& prefix : {nb::module_::import_("sysconfig").attr("get_path")("data"),
                                   nb::module_::import_("site").attr("getuserbase")()}) {
    options_.runner_folders.push_back(to_path(prefix, "the prefix") / "share/edgewise/runners");
  }
}

}  // namespace edgewise::python
