#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace edgewise::remote {

/// How to reach a device.
struct Address {
  /// Throws an InputError unless it is "ssh://[USER@]HOST[:PORT]" or "adb://[SERIAL]".
  explicit Address(std::string_view address);

  bool is_adb() const { return command[0] == "adb"; }

  std::string text;
  /// Starts a shell on the device, which reads its commands from the standard input.
  std::vector<std::string> command;
};

}  // namespace edgewise::remote
