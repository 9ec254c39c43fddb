// What this machine has: the optional packages onnxruntime and onnxruntime-qnn, and a chip.
#pragma once

#include <filesystem>
#include <string>

namespace edgewise::qnn {

struct Installation {
  std::filesystem::path onnxruntime;
  /// Holds the plug-in and Qualcomm's libraries.
  std::filesystem::path folder;

  std::filesystem::path plugin() const { return folder / "libonnxruntime_providers_qnn.so"; }
  std::filesystem::path htp() const { return folder / "libQnnHtp.so"; }
  /// The backend that writes a .dlc.
  std::filesystem::path ir() const { return folder / "libQnnIr.so"; }

  /// Such as "QAIRT 2.51.0", or just "QAIRT" if the libraries did not come from the package.
  std::string sdk() const;
};

/// Takes EDGEWISE_QNN_DIR and EDGEWISE_ORT_LIBRARY if they are set. Otherwise looks beside this
/// code, in PYTHONPATH and in the Python environment of the program. Loads nothing. Throws a
/// DeviceError that says how to install them.
Installation find_installation();

/// Such as "sm8650", from the files of Qualcomm's socinfo driver in `folder`. A chip that we do not
/// know is "soc" and its number. Empty if the folder cannot be read.
std::string chip_name(const std::string& folder = "/sys/devices/soc0");

/// Empty if it is not set.
std::string_view environment_variable(const char* name);

}  // namespace edgewise::qnn
