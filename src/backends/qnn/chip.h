#pragma once

#include <string>

namespace edgewise::qnn {

/// Such as "sm8650", from the files of Qualcomm's socinfo driver in `folder`. A chip that we do not
/// know is "soc" and its number. Empty if the folder cannot be read.
std::string chip_name(const std::string& folder = "/sys/devices/soc0");

}  // namespace edgewise::qnn
