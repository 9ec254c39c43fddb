#include "backends/qnn/installation.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "base/file.h"
#include "base/platform/shared_library.h"
#include "base/platform/system.h"

namespace edgewise::qnn {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

// The file `machine` is no help: mainline Linux writes "SM8650" there, and Android's kernels a code
// name such as "PINEAPPLE". The numbers are those of Linux's dt-bindings/arm/qcom,ids.h, and of the
// variants that Qualcomm's device trees and init.qti.qcv.sh give the same code name.
constexpr std::pair<long, const char*> kChips[] = {
    {519, "sm8550"}, {536, "sm8550"}, {600, "sm8550"}, {601, "sm8550"}, {603, "sm8550"},
    {604, "sm8550"}, {557, "sm8650"}, {577, "sm8650"}, {618, "sm8750"}, {639, "sm8750"}};

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

fs::path absolute_or_empty(const fs::path& path) {
  std::error_code ignored;
  return fs::absolute(path, ignored).lexically_normal();
}

/// The entries of a folder whose names start with `prefix`, in order.
Paths entries(const fs::path& folder, std::string_view prefix) {
  Paths found;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    if (it->path().filename().string().starts_with(prefix)) found.push_back(it->path());
  }
  std::ranges::sort(found);
  return found;
}

/// The folders that may hold the packages, or their libraries loose.
Paths search_path() {
  Paths folders;
  if (const fs::path folder = platform::own_module().parent_path(); !folder.empty()) {
    folders.push_back(folder);
    if (folder.filename() == "edgewise") folders.push_back(folder.parent_path());
  }
  for (std::string_view rest = environment_variable("PYTHONPATH"); !rest.empty();) {
    const std::string_view entry = rest.substr(0, rest.find(':'));
    if (!entry.empty()) folders.push_back(absolute_or_empty(entry));
    rest.remove_prefix(std::min(rest.size(), entry.size() + 1));
  }
  Paths prefixes;
  for (const fs::path& program : platform::program_files()) {
    folders.push_back(program.parent_path());
    prefixes.push_back(program.parent_path().parent_path());
  }
  if (const std::string_view active = environment_variable("VIRTUAL_ENV"); !active.empty()) {
    prefixes.push_back(absolute_or_empty(active));
  }
  for (const fs::path& prefix : prefixes) {
    for (const char* libraries : {"lib", "lib64"}) {
      for (const fs::path& python : entries(prefix / libraries, "python3")) {
        folders.push_back(python / "site-packages");
        folders.push_back(python / "dist-packages");
      }
    }
  }
  return folders;
}

fs::path find_plugin_folder(const Paths& folders) {
  if (const std::string_view named = environment_variable("EDGEWISE_QNN_DIR"); !named.empty()) {
    const Installation there{.folder = absolute_or_empty(named)};
    require<DeviceError>(is_file(there.plugin()),
                         "there is no {}; set EDGEWISE_QNN_DIR to the folder onnxruntime_qnn that "
                         "\"pip install '.[qnn]'\" makes, or unset it",
                         there.plugin().string());
    return there.folder;
  }
  for (const fs::path& folder : folders) {
    for (const fs::path& each : {folder / "onnxruntime_qnn", folder}) {
      if (is_file(Installation{.folder = each}.plugin())) return each;
    }
  }
  fail<DeviceError>(
      "Qualcomm's libraries are not installed; run \"pip install '.[qnn]'\" in Edgewise's source "
      "folder (Python 3.11 or later), or set EDGEWISE_QNN_DIR to the folder that holds them");
}

fs::path find_onnxruntime(const Paths& folders) {
  if (const std::string_view named = environment_variable("EDGEWISE_ORT_LIBRARY"); !named.empty()) {
    require<DeviceError>(is_file(named),
                         "there is no {}; set EDGEWISE_ORT_LIBRARY to a libonnxruntime.so", named);
    return absolute_or_empty(named);
  }
  for (const fs::path& folder : folders) {
    for (const fs::path& each : {folder / "onnxruntime" / "capi", folder}) {
      if (const Paths found = entries(each, "libonnxruntime.so"); !found.empty()) return found[0];
    }
  }
  fail<DeviceError>(
      "ONNX Runtime is not installed; run \"pip install '.[qnn]'\" in Edgewise's source folder, or "
      "set EDGEWISE_ORT_LIBRARY to a libonnxruntime.so");
}

}  // namespace

std::string_view environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string chip_name(const std::string& folder) {
  std::array<char, 16> text{};
  if (std::FILE* file = std::fopen((folder + "/soc_id").c_str(), "re")) {
    text[std::fread(text.data(), 1, text.size() - 1, file)] = '\0';
    std::fclose(file);
  }
  const long id = std::strtol(text.data(), nullptr, 10);
  for (const auto& [known, name] : kChips) {
    if (known == id) return name;
  }
  return id > 0 ? "soc" + std::to_string(id) : "";
}

std::string Installation::sdk() const {
  constexpr std::string_view kKey = "qnn_version = '";
  const fs::path path = folder / "build_and_package_info.py";
  if (!is_file(path)) return "QAIRT";
  const Bytes file = read_file(path);
  const size_t key = file.text().find(kKey);
  if (key == std::string_view::npos) return "QAIRT";
  const std::string_view rest = file.text().substr(key + kKey.size());
  return fmt::format("QAIRT {}", rest.substr(0, rest.find_first_of("'\n")));
}

Installation find_installation() {
  Paths folders = search_path();
  const fs::path folder = find_plugin_folder(folders);
  // The ONNX Runtime that was installed with the plug-in comes first.
  folders.insert(folders.begin(), {folder, (folder / "..").lexically_normal()});
  return {find_onnxruntime(folders), folder};
}

}  // namespace edgewise::qnn
