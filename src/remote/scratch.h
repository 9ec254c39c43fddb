#pragma once

#include <random>

#include "base/checksum.h"
#include "base/file.h"
#include "base/platform/system.h"

namespace edgewise::remote {

/// The container that `write` puts at the path that it is given. Nothing stays on the disk.
inline Bytes container_in_memory(const std::function<void(const std::filesystem::path&)>& write) {
  namespace fs = std::filesystem;
  struct Folder {
    ~Folder() {
      std::error_code ignored;
      if (!path.empty()) fs::remove_all(path, ignored);
    }
    fs::path path;
  } folder;
  std::error_code error;
  const fs::path path =
      platform::temporary_folder() / ("edgewise-" + to_hex(std::random_device()()));
  if (!fs::create_directory(path, error))
    fail_to_write(path, "temporary folder", error ? error.value() : EEXIST);
  folder.path = path;
  fs::permissions(path, fs::perms::owner_all, error);
  write(path / "model.ewm");
  return read_file(path / "model.ewm");
}

}  // namespace edgewise::remote
